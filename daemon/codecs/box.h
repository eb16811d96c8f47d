/* Copies a box of elements between two arrays that have any strides. */
#pragma once

#include "base/dtype.h"

struct box_axis {
    uint64_t size;
    uint64_t source_stride;
    uint64_t target_stride;
};

struct box_copy {
    uint32_t rank;
    struct box_axis axes[SAMPLE_RANK_MAX + 1];
    uint64_t item_bytes; /* that are contiguous on both sides */
    uint64_t source_offset;
    uint64_t target_offset;
};

/* Leaves as few axes and as large an item as give the same copy. */
void box_simplify(struct box_copy *box);

void box_copy(const struct box_copy *box, uint8_t *target, const uint8_t *source);
