/* NumPy's types and shapes, as an npy header describes them. */
#pragma once

#include "daemon/formats/array.h"
#include "daemon/formats/numpy/literal.h"

struct npy_type {
    struct member member;
    /* It holds something of no known size, so nothing can be found beside it either. */
    bool is_opaque;
};

/* Reads a type string, a list of a record's entries, or a pair of a type and a shape. */
MUST_CHECK bool npy_parse_type(const struct literal *description, struct npy_type *type,
                               struct error *error);

/* Reads one entry of a record. `*name` points into `entry`, and is NULL for padding. */
MUST_CHECK bool npy_parse_entry(const struct literal *entry, const char **name,
                                struct npy_type *type, struct error *error);

/* Reads a tuple of sizes. */
MUST_CHECK bool npy_parse_axes(const struct literal *shape, struct axes *axes, struct error *error);
