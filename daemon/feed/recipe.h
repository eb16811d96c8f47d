/*
 * A recipe is one field's chain of transforms, compiled into as few passes over memory as give the
 * same result. A pass is one kernel: geometry, then a change of type and an affine map, then
 * layout. Transforms build it through the recipe_add functions. After recipe_finish it never
 * changes.
 */
#pragma once

#include "base/error.h"
#include "daemon/feed/geometry.h"
#include "daemon/feed/random.h"

enum {
    PASSES_MAX = 8,
    STEPS_MAX = 32,
    STEP_SETTINGS_BYTES = 64,
    /* Kernels index a sample with 32 bits, and place filter taps with a float. */
    TRANSFORMED_ELEMENTS_MAX = 1 << 30,
    IMAGE_SIDE_MAX = 1 << 16,
};

/* Changes one sample's geometry. It may run on any thread, any number of times. */
typedef void step_function(const void *settings, struct geometry *geometry, struct random *random);

struct step {
    step_function *apply;
    _Alignas(double) unsigned char settings[STEP_SETTINGS_BYTES];
};

/* What a step does, which decides what it can share a pass with. */
enum step_kind {
    STEP_FLIPS,
    STEP_CROPS,   /* and may pad */
    STEP_RESIZES, /* after a crop that stays within the image */
};

struct pass {
    struct shape input;
    size_t first_step;
    size_t step_count;
    bool resamples;
    bool may_pad;
    bool converts;
    bool is_flat; /* takes a sample as one row of pixels, not as an image */

    struct render render; /* its `affine` and sizes are for the launcher to fill in */
    struct affine *affine;
    size_t affine_count;

    /* The input as the kernel sees it. SIZE_VARIES means as the picture or the last pass has it. */
    int32_t width;
    int32_t height;
    uint64_t pixel_elements;
};

struct recipe {
    struct shape stored;
    bool is_unaligned; /* samples lie at any element, so not even a plain copy can do without a pass
                        */
    struct shape shape; /* of the output so far, with channels last */
    bool channels_first;
    uint64_t key; /* sets this field's random choices apart from other fields' */

    struct pass passes[PASSES_MAX];
    size_t pass_count; /* 0 means that rows are copied as they are */
    struct step steps[STEPS_MAX];
    size_t step_count;
};

void recipe_initialize(struct recipe *recipe, const char *field, const struct shape *stored);
void recipe_finalize(struct recipe *recipe);

/* Adds a geometric step. The caller then sets the height and width in `recipe->shape`. */
MUST_CHECK bool recipe_add_step(struct recipe *recipe, enum step_kind kind, step_function *apply,
                                const void *settings, size_t settings_bytes, struct error *error);

/* Multiplies by `factor` and changes the type. */
MUST_CHECK bool recipe_add_conversion(struct recipe *recipe, enum dtype dtype, double factor,
                                      struct error *error);

/* Maps x to (x - shift) * scale. `count` is 1 or the size of the last axis. */
MUST_CHECK bool recipe_add_affine(struct recipe *recipe, const struct affine *maps, size_t count,
                                  struct error *error);

MUST_CHECK bool recipe_finish(struct recipe *recipe, struct error *error);

/*
 * Works out each pass's geometry for one sample. `picture` counts only if the stored shape varies,
 * and the `elements` of the output only if it is padded.
 */
void recipe_place(const struct recipe *recipe, const struct picture *picture, uint64_t sample_key,
                  uint64_t elements, struct geometry geometries[PASSES_MAX]);

/* Whether recipe_measure can tell different things for different samples. */
bool recipe_varies(const struct recipe *recipe);

/* The output's shape and layout, where it is the same for every sample. */
struct shape recipe_output(const struct recipe *recipe);

/* The same for one sample. Fails if some pass would make it too large. */
MUST_CHECK bool recipe_measure(const struct recipe *recipe, const struct picture *picture,
                               uint64_t sample_key, struct shape *output, struct error *error);
