#include "daemon/formats/shards/tar.h"

#include "base/size.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 512,
    EMPTY_ARCHIVE_BYTES = 20 * BLOCK_BYTES,
    CHECKSUM_OFFSET = 148,
    CHECKSUM_BYTES = 8,

    /* Enough for a header, the small members after it and the next header. */
    PLAIN_READ_BYTES = 8 * 1024,
    GZIP_READ_BYTES = 256 * 1024,
};

/* The oldest kind of tar file has no magic, but all have this sum. */
bool tar_is_recognized(const struct source *source)
{
    unsigned long sum = 0;
    for (size_t place = 0; place < BLOCK_BYTES; place++) {
        const bool is_checksum =
            place >= CHECKSUM_OFFSET && place < CHECKSUM_OFFSET + CHECKSUM_BYTES;
        sum += is_checksum ? ' ' : source->head[place];
    }
    char octal[CHECKSUM_BYTES + 1] = "";
    memcpy(octal, source->head + CHECKSUM_OFFSET, CHECKSUM_BYTES);
    return source->head_size >= BLOCK_BYTES && strtoul(octal, NULL, 8) == sum;
}

/* More zeros than that are the room for a download that never came. */
bool tar_is_empty(const struct source *source)
{
    static const uint8_t zeros[BLOCK_BYTES];
    return source->head_size >= BLOCK_BYTES && source->size <= EMPTY_ARCHIVE_BYTES &&
           !memcmp(source->head, zeros, sizeof zeros);
}

static la_ssize_t read_input(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct tar *tar = context;
    size_t size = tar->input.size;
    if (!source_read(tar->source, tar->input.data, &size, &tar->read_error)) {
        return ARCHIVE_FATAL;
    }
    tar->position += size;
    tar->has_ended = size == 0;
    *data = tar->input.data;
    return (la_ssize_t)size;
}

/* libarchive reads whatever is not skipped, and so finds where a file is cut off. */
static la_int64_t skip_input(struct archive *archive, void *context, la_int64_t wanted)
{
    (void)archive;
    struct tar *tar = context;
    const struct source *source = tar->source;
    if (source->stream.packing || tar->position + (uint64_t)wanted > source->size) {
        return 0;
    }
    tar->position += (uint64_t)wanted;
    return source_seek(tar->source, tar->position, &tar->read_error) ? wanted : ARCHIVE_FATAL;
}

static bool reject_cut(const struct tar *tar, struct error *error)
{
    return fail(error, ERROR_DATA,
                "the archive is cut off after %" PRIu64 " bytes; replace the file",
                tar->source->stream.packing ? tar->position : tar->source->size);
}

static bool explain(const struct tar *tar, struct error *error)
{
    if (tar->read_error.code) {
        *error = tar->read_error;
        return false;
    }
    if (archive_errno(tar->archive) == ENOMEM) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    if (tar->has_ended) {
        return reject_cut(tar, error);
    }
    const char *cause = archive_error_string(tar->archive);
    return fail(error, ERROR_DATA,
                "a header after byte %" PRIu64 " is damaged (%s); replace the file",
                tar->members_end, cause ? cause : "libarchive gives no cause");
}

bool tar_open(struct tar *tar, struct source *source, struct error *error)
{
    *tar = (struct tar){.source = source, .archive = archive_read_new()};
    if (!tar->archive) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    struct ledger *ledger = source->listing->watch->ledger;
    const bool is_gzipped = source->stream.packing;
    if (!buffer_create(&tar->input, ledger, is_gzipped ? GZIP_READ_BYTES : PLAIN_READ_BYTES,
                       error) ||
        (is_gzipped && !buffer_create(&tar->output, ledger, GZIP_READ_BYTES, error))) {
        return false;
    }
    /* The option also has it read to the very end, where gzip keeps its checksum. */
    return (archive_read_support_format_tar(tar->archive) == ARCHIVE_OK &&
            archive_read_set_format_option(tar->archive, "tar", "read_concatenated_archives",
                                           "1") == ARCHIVE_OK &&
            archive_read_open2(tar->archive, tar, NULL, read_input, skip_input, NULL) ==
                ARCHIVE_OK) ||
           explain(tar, error);
}

void tar_close(struct tar *tar)
{
    archive_read_free(tar->archive);
    buffer_destroy(&tar->input);
    buffer_destroy(&tar->output);
}

/* Extents are right only if the data took just the blocks that its offset and size call for. */
static bool pass_data(struct tar *tar, struct error *error)
{
    if (archive_read_data_skip(tar->archive) != ARCHIVE_OK) {
        return explain(tar, error);
    }
    if ((uint64_t)archive_filter_bytes(tar->archive, 0) != tar->members_end) {
        return fail(error, ERROR_DATA, "a member is not stored whole; pack it without --sparse");
    }
    return true;
}

bool tar_next(struct tar *tar, struct tar_member *member, struct error *error)
{
    *member = (struct tar_member){0};
    if (tar->members_end && !pass_data(tar, error)) {
        return false;
    }
    struct archive_entry *entry = NULL;
    const int status = archive_read_next_header(tar->archive, &entry);
    if (status == ARCHIVE_EOF) {
        /* Only the closing zeros tell a whole archive from one that was cut between members. */
        return tar->position > tar->members_end || reject_cut(tar, error);
    }
    /* It warns of a name that the locale cannot show, and then gives its bytes, as we want. */
    const bool is_foreign = status == ARCHIVE_WARN && archive_errno(tar->archive) == EILSEQ;
    if ((status != ARCHIVE_OK && !is_foreign) || !archive_entry_pathname(entry)) {
        return explain(tar, error);
    }
    *member = (struct tar_member){
        .name = archive_entry_pathname(entry),
        .link = archive_entry_hardlink(entry),
        .is_file = archive_entry_filetype(entry) == AE_IFREG,
        .is_folder = archive_entry_filetype(entry) == AE_IFDIR,
        /* It has consumed the headers and no more. That is not documented, so a test pins it. */
        .offset = (uint64_t)archive_filter_bytes(tar->archive, 0),
        .bytes = (uint64_t)archive_entry_size(entry),
    };
    if (archive_entry_sparse_count(entry) > 0) {
        return fail(error, ERROR_DATA, "the member '%s' is sparse; pack it without --sparse",
                    member->name);
    }
    tar->members_end = member->offset + round_up(member->bytes, BLOCK_BYTES);
    return true;
}

static bool read_data(struct tar *tar, uint8_t *target, size_t size, struct error *error)
{
    return !size || archive_read_data(tar->archive, target, size) == (la_ssize_t)size ||
           explain(tar, error);
}

static bool stash_data(struct tar *tar, uint64_t bytes, const uint8_t *head, size_t head_size,
                       struct extent *extent, struct error *error)
{
    const struct source *source = tar->source;
    if (!stream_check_room(&source->stream, bytes, error) ||
        !source_stash(source, NULL, bytes, extent, error) ||
        (head_size && !source_fill_stash(source, extent->offset, head, head_size, error))) {
        return false;
    }
    for (uint64_t done = head_size; done < bytes; done += tar->output.size) {
        const size_t size = MIN(bytes - done, tar->output.size);
        if (!read_data(tar, tar->output.data, size, error) ||
            !source_fill_stash(source, extent->offset + done, tar->output.data, size, error)) {
            return false;
        }
    }
    return true;
}

bool tar_locate(struct tar *tar, const struct tar_member *member, uint8_t *head, size_t head_size,
                struct extent *extent, struct error *error)
{
    if (member->bytes > TAR_MEMBER_BYTES_MAX) {
        return fail(error, ERROR_DATA, "it has %s, and a member must have less than 4 GiB",
                    size_text(member->bytes).text);
    }
    if (!read_data(tar, head, head_size, error)) {
        return false;
    }
    if (tar->source->stream.packing) {
        return stash_data(tar, member->bytes, head, head_size, extent, error);
    }
    return source_locate(tar->source, member->offset, NULL, member->bytes, extent, error);
}
