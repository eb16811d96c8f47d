/* A canvas is what one pass will do to one sample. Its steps fill it in. */
#pragma once

#include "daemon/feed/geometry.h"
#include "kernels/effects.h"

enum {
    AXES_MAX = 4,
    /* An image's. */
    AXIS_Y = 0,
    AXIS_X = 1,
    /* Kernels index a sample with 32 bits, and place filter taps with a float. */
    TRANSFORMED_ELEMENTS_MAX = 1 << 30,
    IMAGE_SIDE_MAX = 1 << 16,
};

/* A place in the foreground of the sample's mask. */
struct landmark {
    bool is_found;
    int32_t place[AXES_MAX];
};

struct canvas {
    uint32_t rank;
    struct axis axes[AXES_MAX]; /* the sample's first; the rest of it are channels */
    struct effects effects;
    uint64_t noise_key;
    struct landmark landmark;
    const char *problem; /* why the step cannot take this sample */
};

void canvas_tint(struct canvas *canvas, enum tint_kind kind, double amount);

/* How an image's contents move, in pixels and degrees. Angles are clockwise. */
struct motion {
    double angle;
    double shift[2]; /* x, then y, as in all of these */
    double scale;
    double shear[2];
    bool has_centre; /* or else it is the image's middle */
    double centre[2];
    bool expands; /* the output, to hold all of the image */
    enum interpolation interpolation;
};

void canvas_warp(struct canvas *canvas, const struct motion *motion);
