#include "daemon/feed/transforms/transform.h"

enum {
    ATTEMPTS = 10
};

struct settings {
    struct image_size size;
    double scale[2]; /* of the image's area */
    double ratio[2]; /* of width to height */
    enum interpolation interpolation;
};

/* When no attempt fits: the largest crop in the middle whose ratio is allowed. */
static struct box middle_box(const struct settings *settings, int32_t width, int32_t height)
{
    struct box box = {.width = width, .height = height};
    double ratio = (double)width / height;
    if (ratio < settings->ratio[0]) {
        box.height = greater((int32_t)nearbyint(width / settings->ratio[0]), 1);
    } else if (ratio > settings->ratio[1]) {
        box.width = greater((int32_t)nearbyint(height * settings->ratio[1]), 1);
    }
    box.x = (width - box.width) / 2;
    box.y = (height - box.height) / 2;
    return box;
}

static struct box draw_box(const struct settings *settings, int32_t width, int32_t height,
                           struct random *random)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area =
            random_between(random, settings->scale[0], settings->scale[1]) * width * height;
        double ratio =
            exp(random_between(random, log(settings->ratio[0]), log(settings->ratio[1])));
        double box_width = nearbyint(sqrt(area * ratio));
        double box_height = nearbyint(sqrt(area / ratio));
        if (box_width >= 1 && box_width <= width && box_height >= 1 && box_height <= height) {
            struct box box = {.width = (int32_t)box_width, .height = (int32_t)box_height};
            box.y = random_below(random, height - box.height + 1);
            box.x = random_below(random, width - box.width + 1);
            return box;
        }
    }
    return middle_box(settings, width, height);
}

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    struct axis *x = &canvas->axes[AXIS_X];
    struct axis *y = &canvas->axes[AXIS_Y];
    struct box box = draw_box(settings, x->size, y->size, random);
    axis_crop(x, box.x, box.width);
    axis_crop(y, box.y, box.height);
    axis_resize(x, settings->size.width, settings->interpolation);
    axis_resize(y, settings->size.height, settings->interpolation);
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct settings settings = {.scale = {0.08, 1}, .ratio = {3.0 / 4, 4.0 / 3}};
    if (!argument_require(given, "size", error) ||
        !argument_size(given, "size", &settings.size, error) ||
        !argument_range(given, "scale", 0, IMAGE_SIDE_MAX, settings.scale, error) ||
        !argument_range(given, "ratio", 1.0 / IMAGE_SIDE_MAX, IMAGE_SIDE_MAX, settings.ratio,
                        error) ||
        !argument_filter(chain, given, &settings.interpolation, error)) {
        return false;
    }
    const struct work work = {STEP_RESIZES, apply, SETTINGS(settings),
                              .interpolation = settings.interpolation};
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    chain->recipe->shape.sizes[AXIS_Y] = settings.size.height;
    chain->recipe->shape.sizes[AXIS_X] = settings.size.width;
    return true;
}

const struct transform transform_random_resized_crop = {
    "RandomResizedCrop",
    ROLE_GEOMETRY,
    {"size", "scale", "ratio", "interpolation", "antialias"},
    add};
