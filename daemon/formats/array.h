/* A dense array that follows a header in a stream, as npy and idx have it, turned into fields. */
#pragma once

#include "daemon/formats/catalog.h"
#include "daemon/formats/stream.h"

enum {
    AXES_MAX = 64
}; /* NumPy's limit */

struct axes {
    uint32_t count;
    uint64_t sizes[AXES_MAX];
};

struct array {
    struct axes axes;
    uint64_t item_bytes; /* of one element or record */
    bool is_fortran;
    bool has_records;
};

/* The part of each item that makes a field: all of it, or one member of a record. */
struct member {
    enum dtype dtype;
    bool is_big_endian;
    struct axes axes; /* of a member that is itself an array */
    uint64_t offset;
    uint64_t bytes;
    const char *problem; /* with its type, or NULL */
};

/* Multiplies `*size` by the size of each axis. False if it passes SIZE_LIMIT. */
MUST_CHECK bool axes_scale(const struct axes *axes, uint64_t *size);

/* Checks the array against what is left of the stream. Call it once, before adding fields. */
MUST_CHECK bool array_check(struct catalog *catalog, const struct stream *stream,
                            const struct array *array, struct error *error);

/* What cannot be served becomes a field with a problem, so that other fields stay usable. */
MUST_CHECK bool array_add_field(struct catalog *catalog, const char *name,
                                const struct stream *stream, const struct array *array,
                                const struct member *member, struct error *error);
