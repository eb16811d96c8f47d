/* Crops, padding, flips and one resize compose into one `struct axis` each way, and so one pass. */
#pragma once

#include "kernels/launch.h"

/* Shows all of the source, as it is. */
struct axis axis_whole(int32_t size);

/* Keeps `size` pixels of the output from `offset` on. What lies outside it is padding. */
void axis_crop(struct axis *axis, int32_t offset, int32_t size);

/* Unless the border is constant, the axis must not have been resized or padded. */
void axis_pad(struct axis *axis, int32_t before, int32_t after, enum border border);

void axis_flip(struct axis *axis);

/* The axis must not have been resized or padded, nor flipped if it takes the nearest pixel. */
void axis_resize(struct axis *axis, int32_t size, enum interpolation interpolation);

/* The source pixels that the output depends on. */
void axis_reach(const struct axis *axis, int32_t *first, int32_t *count);
