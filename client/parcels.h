/* A publication's columns as the daemon takes them: each as one field, or as three or four. */
#pragma once

#include "base/dtype.h"
#include "client/api.h"
#include "proto/gpufeed.pb-c.h"

struct parcel {
    Gpufeed__Field field;
    gf_tensor tensor;               /* of rank 0 if it has no pieces */
    const gf_column_details *maker; /* if its rows are made on demand */
    int64_t shape[SAMPLE_RANK_MAX + 1];
    char *name;
    int64_t *numbers;
};

struct parcels {
    struct parcel *items;
    Gpufeed__Field **fields;
    size_t count;
    uint64_t length;
};

/* They point into the columns and their `details`, which may be NULL. Finalize them either way. */
MUST_CHECK bool parcels_initialize(struct parcels *parcels, const gf_column *columns,
                                   const gf_column_details *details, size_t count,
                                   struct error *error);
void parcels_finalize(struct parcels *parcels);
