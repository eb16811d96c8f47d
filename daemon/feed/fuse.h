/* Adds work to a recipe: to its last pass if the result is the same, and otherwise to a new one. */
#pragma once

#include "daemon/feed/recipe.h"

enum step_kind {
    STEP_FLIPS,
    STEP_CROPS,   /* within the sample */
    STEP_PADS,    /* and may crop */
    STEP_RESIZES, /* after a crop within the image */
    STEP_READS,   /* each pixel from others, and may then tint it */
    STEP_TINTS,
    STEP_ERASES,
};

/* None, one for all channels, or one for each place on the last axis. */
struct fill {
    const double *values;
    size_t count;
};

struct work {
    enum step_kind kind;
    step_function *apply;
    const void *settings;
    size_t settings_bytes;
    uint32_t rank; /* the first axes, among which are all that it changes; 0 takes only images */

    enum interpolation interpolation;
    enum border border;
    struct fill fill;
    int32_t tint_count; /* at most */
    bool surveys;
    int32_t channels;  /* of the output, if they change */
    bool is_unrounded; /* the next pass goes on with it */
    bool is_noise;
};

#define SETTINGS(object) .settings = &(object), .settings_bytes = sizeof(object)

/* `step` lacks what `work` gives. The caller then sets the new sizes in `recipe->shape`. */
MUST_CHECK bool fuse_step(struct recipe *recipe, struct step step, const struct work *work,
                          struct error *error);

/* Multiplies by `factor`, or shifts an integer left by `shift`, and changes the type. */
MUST_CHECK bool fuse_conversion(struct recipe *recipe, enum dtype dtype, double factor, int shift,
                                struct error *error);

/* Maps x to (x - shift) * scale. `count` is 1 or the size of the last axis. */
MUST_CHECK bool fuse_affine(struct recipe *recipe, const struct affine *maps, size_t count,
                            struct error *error);

MUST_CHECK bool fuse_clip(struct recipe *recipe, double lowest, double highest,
                          struct error *error);

/* To float32, in a new last axis, or in place of one of size 1. */
MUST_CHECK bool fuse_one_hot(struct recipe *recipe, int32_t classes, struct error *error);

/* `kind` is PASS_STANDARDIZE or PASS_MOMENTS. */
MUST_CHECK bool fuse_moments(struct recipe *recipe, enum pass_kind kind, bool per_channel,
                             struct error *error);

/* To as many elements. */
void fuse_reshape(struct recipe *recipe, const struct shape *shape);

/* Last of all: sees to a pass for the layout, and for samples that cannot just be copied. */
MUST_CHECK bool fuse_layout(struct recipe *recipe, struct error *error);

/* Makes the pass's affine map `count` long, and follows it with `maps`, of 1 or that many. */
MUST_CHECK bool pass_compose(struct pass *pass, size_t count, const struct affine *maps,
                             size_t map_count, struct error *error);

/* What is left of the value in an element of that type. */
double held_in(enum dtype type, double value);
