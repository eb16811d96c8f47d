/*
 * A shard holds one sample after another, each with members of its own. A collector sorts those
 * into a series for each name, and at the end makes a field of each series.
 */
#pragma once

#include "daemon/formats/source.h"

/* The catalog holds numbers that take no more than this in each sample, which saves their reads. */
enum {
    VALUE_BYTES_MAX = 64
};

struct series {
    char *name;
    size_t name_size;
    uint64_t rows; /* up to the last that has the member */
    uint64_t members;
    uint64_t capacity;
    struct extent *extents;

    /* As long as all samples have few numbers, and in one shape. */
    uint8_t *values;
    uint64_t value_bytes;
    bool is_irregular;

    struct shape shape;
    bool has_shape;      /* from a member that is not an empty list */
    bool has_empty_list; /* whose shape stands in until there is another */
    char *problem;

    /* For the format to set. */
    int kind;
    char *complaint;      /* about a bad member; it is the problem if there is no good one */
    codec *decode;        /* or NULL for bytes */
    uint64_t image_count; /* of the members; the field is of images if most that have bytes are */
};

/* Set the first two members, and leave the others zero. */
struct collector {
    struct catalog *catalog;
    struct ledger *ledger;
    uint64_t rows;

    struct series *series; /* in the order in which they were met */
    uint16_t *by_name;
    size_t count;
    size_t capacity;
    size_t by_name_capacity;
    uint64_t charged;
};

extern const struct shape shape_of_bytes;

/* Writers give such a member whatever type and further axes come to hand. */
static inline bool shape_is_empty_list(const struct shape *shape)
{
    return shape->rank > 0 && shape->sizes[0] == 0;
}

MUST_CHECK bool collector_begin_sample(struct collector *collector, struct error *error);

/* Makes the series if it is new. It stays where it is only until the next is made. */
MUST_CHECK struct series *collector_find(struct collector *collector, const char *name,
                                         size_t name_size, struct error *error);

/*
 * Gives the last sample its member of the series. The extent has its `length`. `shape` is NULL for
 * a member that its codec will refuse. `values`, the decoded member, may be NULL.
 */
MUST_CHECK bool collector_put(struct collector *collector, struct series *series,
                              struct extent extent, const struct shape *shape, const void *values,
                              struct error *error);

/* The series cannot be served. `problem` goes on from "field 'x' ", and the first one stays. */
MUST_CHECK bool series_refuse(struct series *series, const char *problem, struct error *error);

MUST_CHECK bool collector_add_fields(struct collector *collector, struct error *error);

void collector_finalize(struct collector *collector);
