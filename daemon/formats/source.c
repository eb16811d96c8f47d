#include "daemon/formats/source.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/shards/tfrecord.h"
#include "daemon/formats/table.h"
#include "daemon/io/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

bool source_check_regular(const struct stat *status, struct error *error)
{
    switch (status->st_mode & S_IFMT) {
    case S_IFREG:
        return true;
    case S_IFDIR:
        return fail(error, ERROR_DATA, "it is a folder, not a regular file");
    case S_IFIFO:
        return fail(error, ERROR_DATA, "it is a pipe, not a regular file");
    case S_IFSOCK:
        return fail(error, ERROR_DATA, "it is a socket, not a regular file");
    default:
        return fail(error, ERROR_DATA, "it is a device, not a regular file");
    }
}

enum {
    GZIP_BUFFER_BYTES = 32 * 1024
};

/* ---- The stream ---- */

static bool read_plain(void *handle, void *target, size_t *size, struct error *error)
{
    const struct source *source = handle;
    size_t done = 0;
    while (done < *size) {
        ssize_t count = pread(source->descriptor, (uint8_t *)target + done, *size - done,
                              (off_t)(source->stream.position + done));
        if (count < 0 && errno != EINTR) {
            return fail_system(error, errno, "cannot read it");
        }
        if (!count) {
            break;
        }
        done += (size_t)MAX(count, 0);
    }
    *size = done;
    return true;
}

static bool read_gzipped(void *file, void *target, size_t *size, struct error *error)
{
    *size = gzfread(target, 1, *size, file);
    int cause = Z_OK;
    gzerror(file, &cause);
    if (cause == Z_OK || cause == Z_BUF_ERROR) {
        return true;
    }
    if (cause == Z_DATA_ERROR) {
        return fail(error, ERROR_DATA, "the compressed data is damaged; replace the file");
    }
    return fail_system(error, cause == Z_MEM_ERROR ? ENOMEM : errno, "cannot read it");
}

bool source_read(struct source *source, void *target, size_t *size, struct error *error)
{
    struct stream *stream = &source->stream;
    const size_t wanted = *size;
    if (!catalog_check_wanted(source->listing, error) ||
        !stream->read(stream->handle, target, size, error)) {
        return false;
    }
    stream->position += *size;
    if (source->is_lone) {
        source->listing->watch->bytes_passed =
            stream->packing ? (uint64_t)MAX(gzoffset(stream->handle), 0) : stream->position;
    }
    int cause = Z_OK;
    if (stream->packing && *size < wanted) {
        gzerror(stream->handle, &cause);
    }
    return cause == Z_OK ||
           fail(error, ERROR_DATA, "the compressed data is cut off; replace the file");
}

bool source_seek(struct source *source, uint64_t position, struct error *error)
{
    struct stream *stream = &source->stream;
    if (stream->packing && gzseek(stream->handle, (z_off_t)position, SEEK_SET) < 0) {
        return fail_system(error, errno, "cannot read it");
    }
    stream->position = position;
    return true;
}

/* ---- Opening ---- */

static bool read_head(struct source *source, struct error *error)
{
    memset(source->head, 0, sizeof source->head);
    source->head_size = sizeof source->head;
    return source->stream.read(source->stream.handle, source->head, &source->head_size, error) &&
           source_seek(source, 0, error);
}

/* A raw token file may begin with anything, and so may a store's chunk. */
static bool is_gzipped(const struct source *source)
{
    const struct catalog *listing = source->listing;
    const char *name = catalog_name(listing, source->stream.file);
    bool is_raw = listing->options.given & OPTION_DTYPE &&
                  !name_ends_with(*name ? name : listing->root, ".gz");
    bool is_in_store = listing->folder_format && listing->folder_format->markers;
    return source_begins(source, "\x1f\x8b\x08") && !is_raw && !is_in_store &&
           !tfrecord_is_plain(source);
}

static bool begin_inflating(struct source *source, struct error *error)
{
    gzFile file = gzdopen(source->descriptor, "rb");
    if (!file) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    gzbuffer(file, GZIP_BUFFER_BYTES);
    source->stream.read = read_gzipped;
    source->stream.handle = file;
    source->stream.packing = PACKING_GZIP;
    source->stream.size = STREAM_SIZE_UNKNOWN;
    return read_head(source, error);
}

/* The guard has judged the file that was listed, and the stamp says that this is the one. */
static bool check_listed(const struct source *source, struct error *error)
{
    const struct catalog *listing = source->listing;
    struct stat status;
    if (fstat(source->descriptor, &status) != 0) {
        return fail_system(error, errno, "cannot read it");
    }
    bool is_same =
        (uint64_t)status.st_size == source->size &&
        stamp_of(&status, listing->stamps_have_inodes) == listing->files[source->stream.file].stamp;
    return source_check_regular(&status, error) &&
           (is_same || fail(error, ERROR_DATA, "it is changing; open it once it has been written"));
}

bool source_open(struct source *source, struct catalog *listing, size_t file, struct error *error)
{
    char *path = catalog_check_wanted(listing, error) ? catalog_path(listing, file, error) : NULL;
    if (!path) {
        return false;
    }
    /* Without blocking, in case a pipe has taken the file's place since it was listed. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    int cause = errno;
    free(path);
    if (descriptor < 0) {
        guard_explain(cause, error);
        return false;
    }
    const uint64_t size = listing->files[file].size;
    *source = (struct source){
        .listing = listing,
        .descriptor = descriptor,
        .size = size,
        .stream = {read_plain, source, .size = size, .file = (uint32_t)file, .stored_bytes = size},
    };
    if (!check_listed(source, error) || !read_head(source, error) ||
        (is_gzipped(source) && !begin_inflating(source, error))) {
        source_close(source);
        return false;
    }
    return true;
}

void source_close(struct source *source)
{
    if (source->stream.packing) {
        gzclose(source->stream.handle);
    } else {
        close(source->descriptor);
    }
}

char *source_read_file(struct catalog *listing, size_t file, uint64_t limit, size_t *size,
                       struct error *error)
{
    struct source source;
    if (!source_open(&source, listing, file, error)) {
        return NULL;
    }
    char *text = NULL;
    *size = source.size;
    if (source.size > limit) {
        error_set(error, ERROR_DATA, "it has %s, and the limit is %s", size_text(source.size).text,
                  size_text(limit).text);
    } else {
        text = allocate(source.size + 1, 1, error);
    }
    if (text && !read_plain(&source, text, size, error)) {
        free(text);
        text = NULL;
    }
    source_close(&source);
    return text;
}

/* ---- Keeping what was read ---- */

bool source_fill_stash(const struct source *source, uint64_t offset, const void *data,
                       uint64_t bytes, struct error *error)
{
    return spool_write(source->listing->stash.spool, offset, data, bytes, error);
}

bool source_stash(const struct source *source, const void *data, uint64_t bytes,
                  struct extent *extent, struct error *error)
{
    struct catalog *listing = source->listing;
    extent->file = FILE_STASH;
    extent->bytes = bytes;
    return stash_reserve(&listing->stash, listing->watch->folder, bytes, &extent->offset, error) &&
           (!data || source_fill_stash(source, extent->offset, data, bytes, error));
}

bool source_locate(const struct source *source, uint64_t position, const void *data, uint64_t bytes,
                   struct extent *extent, struct error *error)
{
    if (source->stream.packing) {
        return source_stash(source, data, bytes, extent, error);
    }
    extent->file = source->stream.file;
    extent->offset = position;
    extent->bytes = bytes;
    return true;
}

/* ---- Telling what it is ---- */

bool source_begins(const struct source *source, const char *magic)
{
    return !strncmp((const char *)source->head, magic, strlen(magic));
}

uint64_t source_fingerprint(const struct source *source)
{
    uint8_t page[4096];
    uint64_t size = source->size;
    uint64_t hash = 0;
    for (uint64_t quarter = 1; quarter < 4; quarter++) {
        /* The page that ends each later quarter. Whoever reads the data will meet any error. */
        uint64_t end = size - size / 4 * (3 - quarter);
        uint64_t wanted = MIN(size / 4, sizeof page);
        ssize_t count = pread(source->descriptor, page, wanted, (off_t)(end - wanted));
        hash = XXH3_64bits_withSeed(page, (size_t)MAX(count, 0), hash);
    }
    return hash;
}
