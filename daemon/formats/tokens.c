/* A run of tokens: raw, after llm.c's header, or in Megatron's .bin with its .idx beside it. */
#include "daemon/formats/array.h"
#include "daemon/formats/table.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

#define MEGATRON_MAGIC "MMIDIDX"

enum {
    LLMC_HEADER_BYTES = 1024
};

struct llmc_header {
    int32_t magic;
    int32_t version;
    uint32_t tokens;
};

static const struct llmc_kind {
    int32_t magic;
    int32_t version;
    enum dtype dtype;
} llmc_kinds[] = {{20240520, 1, DTYPE_UINT16}, {20240801, 7, DTYPE_UINT32}};

/* Then come each sequence's count of tokens, in 32 bits, and each one's offset, in 64. */
struct __attribute__((packed)) megatron_header {
    char magic[9];
    uint64_t version;
    uint8_t type;
    uint64_t sequences;
    uint64_t documents;
};

static const struct {
    uint8_t code;
    enum dtype dtype;
} megatron_types[] = {{1, DTYPE_UINT8}, {2, DTYPE_INT8},  {3, DTYPE_INT16},
                      {4, DTYPE_INT32}, {5, DTYPE_INT64}, {8, DTYPE_UINT16}};

struct run {
    enum dtype dtype;
    uint64_t bytes; /* that the header or the index promises */
};

static const struct llmc_kind *find_llmc_kind(const struct source *source)
{
    struct llmc_header header;
    memcpy(&header, source->head, sizeof header);
    for (size_t index = 0; index < COUNT_OF(llmc_kinds); index++) {
        if (header.magic == llmc_kinds[index].magic) {
            return &llmc_kinds[index];
        }
    }
    return NULL;
}

static bool read_llmc(struct source *source, struct run *run, struct error *error)
{
    const struct llmc_kind *kind = find_llmc_kind(source);
    union {
        struct llmc_header fields;
        uint8_t bytes[LLMC_HEADER_BYTES];
    } header;
    if (!stream_read(&source->stream, &header, sizeof header, error)) {
        return false;
    }
    *run = (struct run){kind->dtype, (uint64_t)header.fields.tokens * dtypes[kind->dtype].size};
    return header.fields.version == kind->version ||
           fail(error, ERROR_DATA, "its llm.c header has version %d; gpufeed reads %d",
                header.fields.version, kind->version);
}

static bool read_at(struct source *source, uint64_t position, void *target, size_t size,
                    struct error *error)
{
    return source_seek(source, position, error) &&
           stream_read(&source->stream, target, size, error);
}

static bool parse_index(struct source *index, struct run *run, struct error *error)
{
    struct megatron_header header;
    if (!source_begins(index, MEGATRON_MAGIC)) {
        return fail(error, ERROR_DATA, "it is not one of Megatron's memory-mapped kind");
    }
    if (!stream_read(&index->stream, &header, sizeof header, error)) {
        return false;
    }
    size_t type = 0;
    while (type < COUNT_OF(megatron_types) && megatron_types[type].code != header.type) {
        type++;
    }
    if (header.version != 1 || type == COUNT_OF(megatron_types)) {
        return fail(error, ERROR_DATA,
                    "it has version %" PRIu64 " and type %d; gpufeed reads version 1, of integers",
                    (uint64_t)header.version, header.type);
    }
    if (!header.sequences || header.sequences > index->size / 12) {
        return fail(error, ERROR_DATA, "it is empty or cut off; replace the file");
    }
    uint32_t last_count = 0;
    uint64_t last_offset = 0;
    if (!read_at(index, sizeof header + 4 * header.sequences - 4, &last_count, 4, error) ||
        !read_at(index, sizeof header + 12 * header.sequences - 8, &last_offset, 8, error)) {
        return false;
    }
    run->dtype = megatron_types[type].dtype;
    run->bytes = last_offset + (uint64_t)last_count * dtypes[run->dtype].size;
    return true;
}

static bool read_index(const struct source *source, struct run *run, struct error *error)
{
    struct source index;
    struct catalog *listing = source->listing;
    bool is_read = source_open(&index, listing, listing->source_count + source->stream.file, error);
    if (is_read) {
        is_read = parse_index(&index, run, error);
        source_close(&index);
    }
    return is_read || fail_within(error, "the .idx file beside it");
}

static bool has_index(const struct source *source)
{
    const struct catalog *listing = source->listing;
    return listing->has_pairs &&
           name_ends_with(catalog_name(listing, listing->source_count + source->stream.file),
                          ".idx");
}

static bool recognizes(const struct source *source)
{
    return has_index(source) || find_llmc_kind(source) ||
           source->listing->options.given & OPTION_DTYPE;
}

static bool check_run(const struct source *source, struct run run, struct error *error)
{
    const struct options *options = &source->listing->options;
    const uint64_t bytes = source->size - source->stream.position;
    if (options->given & OPTION_DTYPE && options->dtype != run.dtype) {
        return fail(error, ERROR_INVALID, "it says that its tokens are %s, not %s; leave dtype out",
                    dtypes[run.dtype].name, dtypes[options->dtype].name);
    }
    if (run.bytes != bytes) {
        return fail(error, ERROR_DATA,
                    "it has %" PRIu64 " bytes of tokens, but its header or index promises %" PRIu64
                    "; replace the file",
                    bytes, run.bytes);
    }
    return bytes % dtypes[run.dtype].size == 0 ||
           fail(error, ERROR_DATA, "its %" PRIu64 " bytes are no whole number of %s; check dtype",
                bytes, dtypes[run.dtype].name);
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    struct run run = {source->listing->options.dtype, source->size};
    bool is_read = has_index(source) ? read_index(source, &run, error)
                                     : !find_llmc_kind(source) || read_llmc(source, &run, error);
    if (!is_read || !check_run(source, run, error)) {
        return false;
    }
    const uint32_t size = dtypes[run.dtype].size;
    const struct array array = {.axes = {1, {run.bytes / size}}, .item_bytes = size};
    const struct member token = {.dtype = run.dtype, .bytes = size};
    return array_add_field(catalog, "tokens", &source->stream, &array, &token, error);
}

const struct format format_tokens = {
    .name = "tokens",
    .description = "a token file",
    .endings = (const char *const[]){".bin", NULL},
    .options = OPTION_DTYPE | OPTION_SPLIT,
    .fills_folders = true,
    .recognizes = recognizes,
    .scan = scan,
};
