/*
 * A recipe is one field's chain of transforms, compiled into as few passes over memory as give the
 * same result. A pass does its steps, which differ from sample to sample, then a change of type and
 * an affine map, and then lays out the result. Transforms build a recipe through fuse.h. After
 * recipe_finish it never changes, and trace.h follows a sample through it.
 */
#pragma once

#include "base/error.h"
#include "daemon/feed/canvas.h"
#include "daemon/feed/random.h"

enum {
    PASSES_MAX = 16,
    STEPS_MAX = 32,
    STEP_SETTINGS_BYTES = 128,
    GATES_MAX = 4,
    CLASSES_MAX = 1 << 20,
    /* Up to this, the last axis of three is taken as channels even where nothing needs it to be. */
    FEW_CHANNELS = 256,
    /* Of a loader's affine maps and fills together. The loop makes them, outside of any budget. */
    CHANNEL_VALUES_MAX = 1 << 22,
};

/* It may run on any thread, any number of times. */
typedef void step_function(const void *settings, struct canvas *canvas, struct random *random);

/* Sets one transform's random choices apart from all others of the sample. */
struct draw {
    uint64_t field_key;
    uint64_t number;
};

/* The RandomApplys around a step. It runs only if all let it. */
struct gates {
    size_t count;
    struct draw draws[GATES_MAX];
    double probabilities[GATES_MAX];
};

struct step {
    const char *name;
    step_function *apply;
    struct draw draw;
    struct gates gates;
    _Alignas(double) unsigned char settings[STEP_SETTINGS_BYTES];
};

enum pass_kind {
    PASS_REMAP,
    PASS_RESAMPLE,
    PASS_EFFECTS,
    PASS_ERASE, /* in the output of the pass before it */
    PASS_STANDARDIZE,
    PASS_MOMENTS,
};

/* What a pass does so far, which decides what else it can take on. */
enum deed {
    DEED_FLIPS = 1 << 0,
    DEED_PADS = 1 << 1,
    DEED_RESIZES = 1 << 2,
    DEED_SURVEYS = 1 << 3,
    DEED_CLIPS = 1 << 4,
    DEED_CONVERTS = 1 << 5,
    DEED_MAPS = 1 << 6,
    DEED_TELLS_CHANNELS = 1 << 7, /* so its pixels are the last axis, no more and no less */
    DEED_CHANGES_CHANNELS = 1 << 8,
    DEED_RESHAPES = 1 << 9,
};

struct pass {
    enum pass_kind kind;
    unsigned deeds;
    struct shape input; /* SIZE_VARIES means as the picture or the last pass has it */
    bool is_image;
    uint32_t rank; /* the axes of its canvas; 0 takes a sample as one row of pixels */
    size_t first_step;
    size_t step_count;
    int32_t tint_count; /* at most */

    struct render render; /* its pointers and sizes are for the launcher to fill in */
    uint64_t pixel_elements;
    struct affine *affine;
    size_t affine_count;
    double *fill;
    size_t fill_count;
};

enum channel_order {
    CHANNELS_LAST,
    CHANNELS_FIRST,
    CHANNELS_FIRST_BY_STRIDES, /* and last in memory */
};

struct recipe {
    const char *field;
    struct shape stored;
    bool is_unaligned;  /* samples lie at any element, so even a plain copy takes a pass */
    struct shape shape; /* of the output so far, with channels last */
    enum channel_order channel_order;
    bool may_refuse; /* some samples */

    /* A mask has the random choices of its leader, whose first axes must be of its own sizes. */
    const struct recipe *leader;
    uint32_t shared_rank;
    bool is_fitted; /* by a first step that gives any sample one size */
    bool wants_landmarks;

    struct pass *passes; /* none means that rows are copied as they are */
    size_t pass_count;
    size_t pass_capacity;
    size_t writer;     /* the pass that writes the output */
    size_t first_wide; /* the pass that pads a sample to its batch's longest */
    struct step *steps;
    size_t step_count;
    size_t step_capacity;
};

void recipe_initialize(struct recipe *recipe, const char *field, const struct shape *stored);
void recipe_finalize(struct recipe *recipe);

MUST_CHECK bool recipe_finish(struct recipe *recipe, struct error *error);

/* The entries of its affine maps and fills, once it is finished. */
size_t recipe_channel_values(const struct recipe *recipe);

/* Fails if they are too many. */
MUST_CHECK bool check_channel_values(size_t count, struct error *error);

/* Whether the output's samples are padded to the longest of their batch. */
bool recipe_pads(const struct recipe *recipe);

/* Whether samples so far are (height, width) or (height, width, channels). */
bool recipe_has_images(const struct recipe *recipe);

/* Whether recipe_measure can tell different things for different samples. */
bool recipe_varies(const struct recipe *recipe);

/* Fails if a mask of that shape is not of its leader's sizes. Sizes that vary are passed over. */
MUST_CHECK bool recipe_check_mask(const struct recipe *mask, const struct shape *own,
                                  const struct shape *leaders, struct error *error);

/* The output's shape and layout, where it is the same for every sample. */
struct shape recipe_output(const struct recipe *recipe);

/* The same for one sample. Fails if a step refuses it, or it would be too large for some pass. */
MUST_CHECK bool recipe_measure(const struct recipe *recipe, const struct picture *picture,
                               uint64_t sample_key, struct shape *output, struct error *error);
