/*
 * An array is a counted reference to part of a mapping: a slot of a loader, or a view of the cache.
 */
#pragma once

#include "base/dtype.h"
#include "client/api.h"
#include "client/mapping.h"

struct gf_array {
    _Atomic size_t references;
    gf_tensor tensor;
    enum dtype dtype;
    struct mapping *mapping;
    bool has_stream; /* its loader must never wait for the whole context */

    /* What else it holds; at most one of the three. */
    struct recycler *recycler; /* to which its slot goes back */
    struct connection *lease;  /* on a view */
    gf_array *whole;           /* of which it is a slice */

    uint32_t slot;
    uint32_t field;
    gf_array *next; /* for the recycler, once it is released */

    int64_t sizes[]; /* the shape, then the strides */
};

/* Checks that the array lies within the mapping, and retains that. */
MUST_CHECK gf_array *array_create(const Gpufeed__Array *message, struct mapping *mapping,
                                  struct error *error);

uint64_t tensor_elements(const gf_tensor *tensor);
