/*
 * What must be known about a cached sample whose shape varies, to plan its use without reading it.
 */
#pragma once

#include <stdint.h>

enum picture_form {
    PICTURE_PIXELS,       /* its elements, in C order */
    PICTURE_INDEXED_JPEG, /* see kernels/jpeg_index.h */
};

/* See daemon/codecs/varying.h for which axes the sizes stand for. */
struct picture {
    uint32_t width;
    uint32_t height;
    uint8_t form;
    /* For JPEG: 1 or 3 components, and the luma blocks across and down one MCU, each 1 or 2. */
    uint8_t components;
    uint8_t luma_across;
    uint8_t luma_down;
    /* For volumes. */
    uint16_t depth;
    uint16_t channels;
};
