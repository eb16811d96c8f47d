/* A zip file of npy files, as numpy.savez and numpy.savez_compressed write it. */
#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/array.h"
#include "daemon/formats/numpy/npy.h"
#include "daemon/formats/numpy/zip.h"
#include "daemon/formats/table.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#define PIECE_BYTES (256 * KIB)

static bool take_checksum(struct source *source, const struct stream *stored, uint32_t *checksum,
                          struct error *error)
{
    uint8_t *piece = allocate(1, PIECE_BYTES, error);
    bool is_read = piece && source_seek(source, stored->offset, error);
    *checksum = 0;
    for (uint64_t done = 0; is_read && done < stored->size; done += PIECE_BYTES) {
        size_t size = MIN(PIECE_BYTES, stored->size - done);
        is_read = source_read(source, piece, &size, error);
        *checksum = libdeflate_crc32(*checksum, piece, size);
    }
    free(piece);
    return is_read;
}

static bool mark_damaged(struct field *field, struct error *error)
{
    char *name = field->name;
    field->name = NULL;
    field_finalize(field);
    *field = (struct field){
        .name = name,
        .problem = duplicate("does not match its checksum; replace the file", error),
    };
    return field->problem != NULL;
}

/*
 * A stored array is later read by rows, so this is the only time that all of it is seen. Damage
 * spoils its own fields, those from `first` on, and leaves the other arrays to be selected.
 */
static bool verify(struct catalog *catalog, size_t first, struct source *source,
                   const struct stream *stored, struct error *error)
{
    bool is_served = false;
    for (size_t index = first; index < catalog->field_count; index++) {
        is_served |= !catalog->fields[index].problem;
    }
    if (!is_served) {
        return true;
    }
    uint32_t checksum = 0;
    if (!take_checksum(source, stored, &checksum, error)) {
        return false;
    }
    if (checksum == stored->checksum) {
        return true;
    }
    for (size_t index = first; index < catalog->field_count; index++) {
        if (!mark_damaged(&catalog->fields[index], error)) {
            return false;
        }
    }
    return true;
}

static bool add_array(struct catalog *catalog, const struct zip *zip, struct source *source,
                      const struct zip_member *member, const char *name, struct error *error)
{
    if (member->is_encrypted) {
        return catalog_add_problem(catalog, name, "is encrypted; save it without a password",
                                   error);
    }
    if (member->method != ZIP_STORED && member->method != ZIP_DEFLATED) {
        return catalog_add_problem(catalog, name,
                                   "is compressed by another method than deflate; save it with "
                                   "numpy.savez or numpy.savez_compressed",
                                   error);
    }
    struct zip_reader reader;
    if (!zip_reader_open(&reader, zip, member, error)) {
        return false;
    }
    reader.stream.file = source->stream.file;
    const size_t first = catalog->field_count;
    bool is_done = npy_add_fields(catalog, name, &reader.stream, error) &&
                   (reader.stream.packing || verify(catalog, first, source, &reader.stream, error));
    zip_reader_close(&reader);
    return is_done;
}

static bool add_next(struct catalog *catalog, struct zip *zip, struct source *source,
                     struct error *error)
{
    struct zip_member member;
    if (!zip_next(zip, &member, error)) {
        return false;
    }
    /* macOS adds a "._x.npy" with the attributes of each "x.npy" that it zips. */
    char *name = member.name;
    if (!format_claims(&format_npy, name) || !strncmp(basename(name), "._", 2)) {
        catalog->ignored++;
        return true;
    }
    name[strlen(name) - strlen(".npy")] = '\0';
    return add_array(catalog, zip, source, &member, name, error) ||
           fail_within(error, "array '%s'", name);
}

/* A zip file starts with its first member or, if it has none, with its last record. */
static bool recognizes(const struct source *source)
{
    return source_begins(source, "PK\3\4") || source_begins(source, "PK\5\6");
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    struct zip zip;
    if (!zip_open(&zip, source->descriptor, source->size, error)) {
        return false;
    }
    while (zip.entries_left > 0) {
        if (!add_next(catalog, &zip, source, error)) {
            return false;
        }
    }
    if (catalog->field_count == 0) {
        return fail(error, ERROR_DATA, "it is a zip file with no npy arrays in it%s",
                    catalog->ignored ? "; if it holds images or Zarr, unzip it and open the folder"
                                     : "");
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
