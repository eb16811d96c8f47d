/*
 * Crops, flips and one resize compose into a single `struct axis` each way, and so into one pass.
 */
#pragma once

#include "kernels/launch.h"

struct geometry {
    struct axis x;
    struct axis y;
};

/* Shows all of the source, as it is. */
struct axis axis_whole(int32_t size);

/* Keeps `size` pixels of the output from `offset` on. What lies outside it is padding. */
void axis_crop(struct axis *axis, int32_t offset, int32_t size);

void axis_flip(struct axis *axis);

/* The axis must not have been resized or padded. */
void axis_resize(struct axis *axis, int32_t size);

/* The source pixels that the output depends on. */
void axis_reach(const struct axis *axis, int32_t *first, int32_t *count);
