/* NumPy's format: a magic, a version, the header's length, a Python dict and the items. */
#include "daemon/formats/numpy/npy.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/numpy/npy_type.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

/* Room for FIELDS_MAX members with long names. NumPy's own limit is 10,000 bytes. */
#define HEADER_BYTES_MAX MIB

struct preamble {
    char magic[sizeof MAGIC - 1];
    uint8_t major;
    uint8_t minor;
};

/* Reads up to the header's text. Version 2 widened its length, and version 3 made it UTF-8. */
static bool read_preamble(struct stream *stream, uint32_t *length, bool *is_utf8,
                          struct error *error)
{
    struct preamble preamble;
    if (!stream_read(stream, &preamble, sizeof preamble, error)) {
        return false;
    }
    if (memcmp(preamble.magic, MAGIC, sizeof preamble.magic) != 0) {
        return fail(error, ERROR_DATA, "it is named like an npy file but does not begin like one");
    }
    if (preamble.major < 1 || preamble.major > 3 || preamble.minor != 0) {
        return fail(error, ERROR_DATA, "its npy version is %d.%d; gpufeed reads 1.0, 2.0 and 3.0",
                    preamble.major, preamble.minor);
    }
    *is_utf8 = preamble.major == 3;
    *length = 0;
    if (!stream_read(stream, length, preamble.major == 1 ? 2 : 4, error)) {
        return false;
    }
    *length = le32toh(*length);
    if (*length > HEADER_BYTES_MAX) {
        return fail(error, ERROR_DATA, "the header has %u bytes, and the limit is %s", *length,
                    size_text(HEADER_BYTES_MAX).text);
    }
    return true;
}

static bool read_header(struct stream *stream, struct literal *header, struct error *error)
{
    uint32_t length = 0;
    bool is_utf8 = false;
    if (!read_preamble(stream, &length, &is_utf8, error)) {
        return false;
    }
    char *text = allocate((size_t)length + 1, 1, error);
    bool is_done = text && stream_read(stream, text, length, error) &&
                   literal_parse(header, text, is_utf8, error);
    free(text);
    return is_done;
}

static bool add_members(struct catalog *catalog, const char *group, const struct stream *stream,
                        const struct array *array, const struct literal *entries,
                        struct error *error)
{
    uint64_t offset = 0;
    for (size_t index = 0; index < entries->count; index++) {
        const char *name = NULL;
        struct npy_type type;
        if (!npy_parse_entry(&entries->items[index], &name, &type, error)) {
            return false;
        }
        type.member.offset = offset;
        offset += type.member.bytes;
        if (!name) {
            continue;
        }
        char *path = group ? format_text(error, "%s/%s", group, name) : duplicate(name, error);
        bool is_added = path && array_add_field(catalog, path, stream, array, &type.member, error);
        free(path);
        if (!is_added) {
            return false;
        }
    }
    return true;
}

static bool parse_header(const struct literal *header, struct array *array, struct npy_type *type,
                         struct error *error)
{
    const struct literal *description = literal_find(header, "descr");
    const struct literal *order = literal_find(header, "fortran_order");
    const struct literal *shape = literal_find(header, "shape");
    if (!description || !order || !shape || order->kind != LITERAL_BOOL) {
        return fail(error, ERROR_DATA, "the header lacks 'descr', 'fortran_order' or 'shape'");
    }
    /* NumPy makes an array of subarrays a plain one with more axes, so it never writes this. */
    if (description->kind == LITERAL_TUPLE) {
        return fail(error, ERROR_DATA, "the header's 'descr' is not a type");
    }
    *array = (struct array){
        .is_fortran = order->number,
        .has_records = description->kind == LITERAL_LIST,
    };
    return npy_parse_type(description, type, error) && npy_parse_axes(shape, &array->axes, error);
}

bool npy_read_header(struct stream *stream, struct array *array, struct member *member,
                     struct error *error)
{
    struct literal header = {0};
    struct npy_type type = {0};
    bool is_done =
        read_header(stream, &header, error) && parse_header(&header, array, &type, error);
    literal_destroy(&header);
    *member = type.member;
    return is_done;
}

/* The items lie the same in either order. Too many axes are refused all the same. */
static void make_one_row(struct axes *axes)
{
    axes->count = MIN(axes->count + 1, AXES_MAX);
    memmove(axes->sizes + 1, axes->sizes, (axes->count - 1) * sizeof *axes->sizes);
    axes->sizes[0] = 1;
}

static bool add_array(struct catalog *catalog, const char *name, const struct stream *stream,
                      const struct literal *header, bool is_one_row, struct error *error)
{
    struct array array;
    struct npy_type type;
    if (!parse_header(header, &array, &type, error)) {
        return false;
    }
    const char *own_name = name ? name : "data";
    if (type.is_opaque) {
        return catalog_add_problem(catalog, own_name, type.member.problem, error);
    }
    array.item_bytes = type.member.bytes;
    if (!array_check(catalog, stream, &array, error)) {
        return false;
    }
    if (is_one_row) {
        make_one_row(&array.axes);
    }
    if (!array.has_records) {
        return array_add_field(catalog, own_name, stream, &array, &type.member, error);
    }
    const size_t earlier_fields = catalog->field_count;
    return add_members(catalog, name, stream, &array, literal_find(header, "descr"), error) &&
           (catalog->field_count > earlier_fields ||
            catalog_add_problem(catalog, own_name, "holds records that have no members", error));
}

static bool add_fields(struct catalog *catalog, const char *name, struct stream *stream,
                       bool is_one_row, struct error *error)
{
    struct literal header = {0};
    bool is_done = read_header(stream, &header, error) &&
                   add_array(catalog, name, stream, &header, is_one_row, error);
    literal_destroy(&header);
    return is_done;
}

bool npy_add_fields(struct catalog *catalog, const char *name, struct stream *stream,
                    struct error *error)
{
    return add_fields(catalog, name, stream, false, error);
}

/* A file that is one sample is decoded whole when it is wanted, so it needs no unpacking. */
static bool keep_in_place(struct field *field, struct error *error)
{
    field->extents = allocate(1, sizeof *field->extents, error);
    if (!field->extents) {
        return false;
    }
    field->extents[0] =
        (struct extent){.file = field->file, .offset = field->offset, .bytes = field->stored_bytes};
    field->extent_count = 1;
    field->layout = LAYOUT_SAMPLES;

    struct encoding *encoding = &field->encoding;
    if (encoding->packing) {
        memmove((void *)(encoding->chain + 1), (void *)encoding->chain,
                (CODECS_MAX - 1) * sizeof *encoding->chain);
        encoding->chain[0] = codec_gunzip;
        encoding->packing = PACKING_NONE;
    }
    return true;
}

static bool recognizes(const struct source *source)
{
    return source_begins(source, MAGIC);
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    const bool stacks = source->listing->options.stacks;
    bool is_done = add_fields(catalog, NULL, &source->stream, stacks, error);
    for (size_t index = 0; is_done && stacks && index < catalog->field_count; index++) {
        is_done = catalog->fields[index].problem || keep_in_place(&catalog->fields[index], error);
    }
    return is_done;
}

const struct format format_npy = {
    .name = "npy",
    .description = "an npy file",
    .endings = (const char *const[]){".npy", NULL},
    .options = OPTION_SPLIT | OPTION_STACK,
    .may_be_gzipped = true,
    .fills_folders = true,
    .recognizes = recognizes,
    .scan = scan,
};
