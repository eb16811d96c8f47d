#include "base/size.h"
#include "daemon/feed/transforms/transform.h"

struct settings {
    struct image_size size;    /* one length is that of the shorter side */
    struct image_size longest; /* a limit on the longer side, if its count is not 0 */
    enum interpolation interpolation;
};

static struct image_size size_for(const struct settings *settings, int64_t height, int64_t width)
{
    if (settings->size.count == 2) {
        return settings->size;
    }
    int64_t shorter = MIN(height, width);
    int64_t longer = MAX(height, width);
    if (settings->size.count) {
        longer = settings->size.height * longer / shorter;
        shorter = settings->size.height;
    }
    if (settings->longest.count && (longer > settings->longest.height || !settings->size.count)) {
        shorter = MAX(settings->longest.height * shorter / longer, 1);
        longer = settings->longest.height;
    }
    /* Only a sliver comes near this, and is then cropped or refused. */
    longer = MIN(longer, TRANSFORMED_ELEMENTS_MAX);
    return width <= height ? (struct image_size){(int32_t)longer, (int32_t)shorter, 2}
                           : (struct image_size){(int32_t)shorter, (int32_t)longer, 2};
}

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    struct image_size size =
        size_for(settings, canvas->axes[AXIS_Y].size, canvas->axes[AXIS_X].size);
    axis_resize(&canvas->axes[AXIS_X], size.width, settings->interpolation);
    axis_resize(&canvas->axes[AXIS_Y], size.height, settings->interpolation);
}

static bool read_settings(const struct chain *chain, const Gpufeed__Transform *given,
                          struct settings *settings, struct error *error)
{
    if (!argument_size(given, "size", &settings->size, error) ||
        !argument_size(given, "max_size", &settings->longest, error) ||
        !argument_filter(chain, given, &settings->interpolation, error)) {
        return false;
    }
    if (!settings->longest.count) {
        return argument_require(given, "size", error);
    }
    if (settings->size.count == 2 || settings->longest.count == 2) {
        return fail(error, ERROR_INVALID, "with max_size, it and size must be single numbers");
    }
    return settings->longest.height > settings->size.height ||
           fail(error, ERROR_INVALID, "max_size must be greater than size");
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct settings settings = {0};
    if (!read_settings(chain, given, &settings, error)) {
        return false;
    }
    chain->recipe->is_fitted |=
        settings.size.count == 2 && !chain->has_moved && !chain->gates.count;
    const struct work work = {STEP_RESIZES, apply, SETTINGS(settings),
                              .interpolation = settings.interpolation};
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    struct shape *shape = &chain->recipe->shape;
    struct image_size size = {SIZE_VARIES, SIZE_VARIES, 2};
    if (settings.size.count == 2 || !shape_varies(shape)) {
        size = size_for(&settings, shape->sizes[AXIS_Y], shape->sizes[AXIS_X]);
    }
    shape->sizes[AXIS_Y] = size.height;
    shape->sizes[AXIS_X] = size.width;
    return true;
}

/* ---- RandomResize ---- */

struct random_settings {
    int32_t shortest;
    int32_t end; /* as in torchvision, one more than the longest */
    enum interpolation interpolation;
};

static void apply_random(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct random_settings *range = opaque;
    const int32_t side = range->shortest + random_below(random, range->end - range->shortest);
    const struct settings settings = {.size = {side, side, 1},
                                      .interpolation = range->interpolation};
    apply(&settings, canvas, random);
}

static bool add_random(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct random_settings range = {0};
    if (!argument_require(given, "min_size", error) ||
        !argument_require(given, "max_size", error) ||
        !argument_integers(given, "min_size", 1, 1, IMAGE_SIDE_MAX - 1, &range.shortest, error) ||
        !argument_integers(given, "max_size", 1, range.shortest + 1, IMAGE_SIDE_MAX, &range.end,
                           error) ||
        !argument_filter(chain, given, &range.interpolation, error)) {
        return false;
    }
    const struct work work = {STEP_RESIZES, apply_random, SETTINGS(range),
                              .interpolation = range.interpolation};
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    chain->recipe->shape.sizes[AXIS_Y] = SIZE_VARIES;
    chain->recipe->shape.sizes[AXIS_X] = SIZE_VARIES;
    return true;
}

const struct transform transform_random_resize = {
    "RandomResize",
    ROLE_GEOMETRY,
    {"min_size", "max_size", "interpolation", "antialias"},
    add_random};

const struct transform transform_resize = {
    "Resize", ROLE_GEOMETRY, {"size", "max_size", "interpolation", "antialias"}, add};
