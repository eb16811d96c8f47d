#include "daemon/formats/source.h"

#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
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

/* zlib reads a file that is not gzipped as it is. */
static bool read_content(void *file, void *target, size_t *size, struct error *error)
{
    int got = gzread(file, target, (unsigned)*size);
    if (got >= 0) {
        *size = (size_t)got;
        return true;
    }
    int cause = Z_OK;
    gzerror(file, &cause);
    if (cause == Z_DATA_ERROR) {
        return fail(error, ERROR_DATA, "the compressed data is damaged; replace the file");
    }
    return fail_system(error, cause == Z_MEM_ERROR ? ENOMEM : errno, "cannot read it");
}

static bool read_head(struct source *source, struct error *error)
{
    gzFile file = source->stream.handle;
    if (fstat(source->descriptor, &source->status) != 0) {
        return fail_system(error, errno, "cannot read it");
    }
    source->head_size = sizeof source->head;
    if (!source_check_regular(&source->status, error) ||
        !read_content(file, source->head, &source->head_size, error)) {
        return false;
    }

    struct stream *stream = &source->stream;
    stream->stored_bytes = (uint64_t)source->status.st_size;
    stream->packing = gzdirect(file) ? PACKING_NONE : PACKING_GZIP;
    stream->size = stream->packing ? STREAM_SIZE_UNKNOWN : stream->stored_bytes;
    if (gzrewind(file) != 0) {
        return fail_system(error, errno, "cannot read it");
    }
    return true;
}

bool source_open(struct source *source, const char *path, struct guard *guard, struct error *error)
{
    /* Without blocking, in case a pipe has taken the file's place since the caller looked. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        return guard_explain(errno, error);
    }
    if (!guard_admit(guard, descriptor, error)) {
        close(descriptor);
        return false;
    }
    gzFile file = gzdopen(descriptor, "rb");
    if (!file) {
        close(descriptor);
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    *source = (struct source){
        .descriptor = descriptor,
        .stream = {.read = read_content, .handle = file},
    };
    if (!read_head(source, error)) {
        source_close(source);
        return false;
    }
    return true;
}

void source_close(struct source *source)
{
    gzclose(source->stream.handle);
}

bool source_begins(const struct source *source, const char *magic)
{
    return !strncmp((const char *)source->head, magic, strlen(magic));
}

uint64_t source_fingerprint(const struct source *source)
{
    uint8_t page[4096];
    uint64_t size = (uint64_t)source->status.st_size;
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
