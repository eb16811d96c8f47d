/*
 * Where a field's shape varies, its first axes do, and each sample's picture has their sizes:
 *
 *     (None, ...)                 width; a batch of these is padded to its longest
 *     (None, None, ...)           height, width
 *     (None, None, None, ...)     depth, height, width
 *     (None, None, None, None)    depth, height, width, channels
 */
#pragma once

#include "base/dtype.h"
#include "base/error.h"
#include "kernels/picture.h"

enum {
    VARYING_AXES_MAX = 4
};

uint32_t varying_axes(const struct shape *field);

static inline bool shape_is_padded(const struct shape *field)
{
    return varying_axes(field) == 1;
}

/* Makes `field` vary as far as it must to admit `other` too. False if no shape does. */
MUST_CHECK bool shape_widen(struct shape *field, const struct shape *other);

/* The shape of one sample of the field. */
struct shape shape_of_picture(const struct shape *field, const struct picture *picture);

/* The reverse. It fails if the field does not admit the sample, or a picture cannot describe it. */
MUST_CHECK bool picture_of_shape(const struct shape *field, const struct shape *sample,
                                 struct picture *picture, struct error *error);
