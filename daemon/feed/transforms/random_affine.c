/* RandomAffine, and RandomRotation, which is a case of it that turns the other way. */
#include "daemon/feed/transforms/transform.h"

#define DEGREES_MAX 1e6
#define SHEAR_MAX 360
#define SCALE_MAX 1e4

struct settings {
    double degrees[2];
    double translate[2]; /* as shares of the width and the height */
    double scale[2];
    double shear[4];
    double centre[2];
    bool has_centre;
    bool expands;
    enum interpolation interpolation;
};

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    struct motion motion = {
        .has_centre = settings->has_centre,
        .centre = {settings->centre[0], settings->centre[1]},
        .expands = settings->expands,
        .interpolation = settings->interpolation,
    };
    motion.angle = random_between(random, settings->degrees[0], settings->degrees[1]);
    motion.scale = random_between(random, settings->scale[0], settings->scale[1]);
    for (size_t way = 0; way < 2; way++) {
        double farthest = settings->translate[way] * canvas->axes[way ? AXIS_Y : AXIS_X].size;
        motion.shift[way] = nearbyint(random_between(random, -farthest, farthest));
        motion.shear[way] =
            random_between(random, settings->shear[2 * way], settings->shear[2 * way + 1]);
    }
    canvas_warp(canvas, &motion);
}

static bool read_shear(const Gpufeed__Transform *given, double shear[4], struct error *error)
{
    if (argument_count(given, "shear") == 4) {
        return argument_numbers(given, "shear", 4, -SHEAR_MAX, SHEAR_MAX, shear, error);
    }
    return argument_spread(given, "shear", 0, -SHEAR_MAX, SHEAR_MAX, shear, error);
}

static bool add_warp(struct chain *chain, const Gpufeed__Transform *given, double direction,
                     struct error *error)
{
    struct settings settings = {
        .scale = {1, 1},
        .has_centre = argument_find(given, "center") != NULL,
        .interpolation = INTERPOLATE_NEAREST,
    };
    /* No fill is torchvision's None: black, but without the second blend at the edge that 0 has. */
    struct work work = {STEP_READS, apply, SETTINGS(settings)};
    if (!argument_require(given, "degrees", error) ||
        !argument_spread(given, "degrees", 0, -DEGREES_MAX, DEGREES_MAX, settings.degrees, error) ||
        !argument_numbers(given, "translate", 2, 0, 1, settings.translate, error) ||
        !argument_range(given, "scale", 1 / SCALE_MAX, SCALE_MAX, settings.scale, error) ||
        !read_shear(given, settings.shear, error) ||
        !argument_numbers(given, "center", 2, -IMAGE_SIDE_MAX, IMAGE_SIDE_MAX, settings.centre,
                          error) ||
        !argument_flag(given, "expand", &settings.expands, error) ||
        !argument_filter(chain, given, &settings.interpolation, error) ||
        !argument_fill(chain, given, "fill", 2, &work.fill, error)) {
        return false;
    }
    settings.degrees[0] *= direction;
    settings.degrees[1] *= direction;
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    if (settings.expands) {
        chain->recipe->shape.sizes[AXIS_Y] = SIZE_VARIES;
        chain->recipe->shape.sizes[AXIS_X] = SIZE_VARIES;
    }
    return true;
}

static bool add_affine(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    return add_warp(chain, given, 1, error);
}

static bool add_rotation(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    return add_warp(chain, given, -1, error);
}

const struct transform transform_random_affine = {
    "RandomAffine",
    ROLE_GEOMETRY,
    {"degrees", "translate", "scale", "shear", "interpolation", "fill", "center"},
    add_affine};

const struct transform transform_random_rotation = {
    "RandomRotation",
    ROLE_GEOMETRY,
    {"degrees", "interpolation", "expand", "center", "fill"},
    add_rotation};
