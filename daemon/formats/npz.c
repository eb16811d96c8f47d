/* A zip file of npy files. minizip only finds the members; their data is read where it lies. */
#include "daemon/formats/array.h"
#include "daemon/formats/npy.h"
#include "daemon/formats/table.h"

#include <fcntl.h>
#include <minizip/unzip.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "PK\3\4"
#define MAGIC_OF_EMPTY "PK\5\6"

enum {
    METHOD_STORED = 0,
    FLAG_ENCRYPTED = 1,
};

extern const struct format format_npy;

static bool reject(struct error *error)
{
    return fail(error, ERROR_DATA, "the zip file is cut off or damaged; replace the file");
}

/* minizip would open the path again, and might find another file there. */
static void *open_source(void *unused, const void *source, int mode)
{
    (void)unused;
    (void)mode;
    int descriptor = fcntl(((const struct source *)source)->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0) {
        return NULL;
    }
    FILE *file = fdopen(descriptor, "rb");
    if (!file) {
        close(descriptor);
    }
    return file;
}

static bool read_member(void *zip, void *target, size_t *size, struct error *error)
{
    int got = unzReadCurrentFile(zip, target, (unsigned)*size);
    if (got < 0) {
        return reject(error);
    }
    *size = (size_t)got;
    return true;
}

static bool add_array(struct catalog *catalog, unzFile zip, const unz_file_info64 *entry,
                      const char *name, struct error *error)
{
    const bool is_deflated = entry->compression_method == Z_DEFLATED;
    if (entry->flag & FLAG_ENCRYPTED) {
        return array_add_problem(catalog, name, "is encrypted; save it without a password", error);
    }
    if (!is_deflated && entry->compression_method != METHOD_STORED) {
        return array_add_problem(catalog, name,
                                 "is compressed by another method than deflate; save it with "
                                 "numpy.savez or numpy.savez_compressed",
                                 error);
    }
    if (unzOpenCurrentFile(zip) != UNZ_OK) {
        return reject(error);
    }
    struct stream stream = {
        .read = read_member,
        .handle = zip,
        .size = entry->uncompressed_size,
        .offset = unzGetCurrentFileZStreamPos64(zip),
        .stored_bytes = entry->compressed_size,
        .inflate = is_deflated ? codec_deflate : NULL,
        .checksum = (uint32_t)entry->crc,
    };
    const uint64_t file_size = catalog->files[0].size;
    bool is_sound = stream.offset <= file_size &&
                    stream.stored_bytes <= file_size - stream.offset &&
                    (is_deflated || stream.size == stream.stored_bytes);
    bool is_done = is_sound ? npy_add_fields(catalog, name, &stream, error) : reject(error);
    unzCloseCurrentFile(zip);
    return is_done;
}

static bool add_current(struct catalog *catalog, unzFile zip, struct error *error)
{
    unz_file_info64 entry;
    char name[UINT16_MAX + 1]; /* a zip file has 16 bits for the length */
    if (unzGetCurrentFileInfo64(zip, &entry, name, sizeof name, NULL, 0, NULL, 0) != UNZ_OK) {
        return reject(error);
    }
    /* macOS adds a "._x.npy" with the attributes of each "x.npy" that it zips. */
    if (!format_claims(&format_npy, name) || !strncmp(basename(name), "._", 2)) {
        catalog->ignored++;
        return true;
    }
    name[strlen(name) - strlen(".npy")] = '\0';
    return add_array(catalog, zip, &entry, name, error) || fail_within(error, "array '%s'", name);
}

static bool add_all(struct catalog *catalog, unzFile zip, struct error *error)
{
    unz_global_info64 directory;
    if (unzGetGlobalInfo64(zip, &directory) != UNZ_OK) {
        return reject(error);
    }
    for (uint64_t index = 0; index < directory.number_entry; index++) {
        if ((index ? unzGoToNextFile(zip) : unzGoToFirstFile(zip)) != UNZ_OK) {
            return reject(error);
        }
        if (!add_current(catalog, zip, error)) {
            return false;
        }
    }
    return true;
}

static bool read_directory(struct catalog *catalog, const struct source *source,
                           struct error *error)
{
    zlib_filefunc64_def functions;
    fill_fopen64_filefunc(&functions);
    functions.zopen64_file = open_source;
    unzFile zip = unzOpen2_64(source, &functions);
    if (!zip) {
        return reject(error);
    }
    bool is_done = add_all(catalog, zip, error);
    unzClose(zip);
    return is_done;
}

static bool recognizes(const struct source *source)
{
    return source_begins(source, MAGIC) || source_begins(source, MAGIC_OF_EMPTY);
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    /* minizip takes an empty zip file for a damaged one. */
    if (source_begins(source, MAGIC) && !read_directory(catalog, source, error)) {
        return false;
    }
    if (catalog->field_count == 0) {
        return fail(error, ERROR_DATA, "it is a zip file with no npy arrays in it%s",
                    catalog->ignored ? "; if it holds images, unzip it and open the folder" : "");
    }
    return true;
}

const struct format format_npz = {
    .name = "npz",
    .description = "an npz file",
    .endings = (const char *const[]){".npz", NULL},
    .recognizes = recognizes,
    .scan = scan,
};
