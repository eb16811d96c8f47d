#include "daemon/feed/transforms/transform.h"

enum {
    ATTEMPTS = 10
};

struct settings {
    double probability;
    double scale[2]; /* of the image's area */
    double ratio[2]; /* of height to width */
};

static void place(struct axis *axis, int32_t length, struct random *random)
{
    axis->visible_begin = random_below(random, axis->size - length + 1);
    axis->visible_end = axis->visible_begin + length;
}

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    struct axis *x = &canvas->axes[AXIS_X];
    struct axis *y = &canvas->axes[AXIS_Y];
    const int attempts = random_chance(random, settings->probability) ? ATTEMPTS : 0;
    for (int attempt = 0; attempt < attempts; attempt++) {
        double area =
            random_between(random, settings->scale[0], settings->scale[1]) * x->size * y->size;
        double ratio =
            exp(random_between(random, log(settings->ratio[0]), log(settings->ratio[1])));
        double height = nearbyint(sqrt(area * ratio));
        double width = nearbyint(sqrt(area / ratio));
        if (height < y->size && width < x->size) {
            place(y, (int32_t)height, random);
            place(x, (int32_t)width, random);
            canvas->noise_key = random_bits(random);
            return;
        }
    }
}

static bool read_value(const struct chain *chain, const Gpufeed__Transform *given,
                       struct work *work, struct error *error)
{
    const Gpufeed__Argument *value = argument_find(given, "value");
    if (!value || value->n_numbers) {
        return argument_fill(chain, given, "value", 2, &work->fill, error);
    }
    if (strcmp(value->text, "random") != 0) {
        return fail(error, ERROR_INVALID, "value must be numbers or 'random', not '%s'",
                    value->text);
    }
    work->is_noise = true;
    return dtype_is_float(chain->recipe->shape.dtype) ||
           fail(error, ERROR_INVALID,
                "value='random' is normal noise, which needs floats; put it after Normalize");
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct settings settings = {.probability = 0.5, .scale = {0.02, 0.33}, .ratio = {0.3, 3.3}};
    struct work work = {STEP_ERASES, apply, SETTINGS(settings)};
    return argument_numbers(given, "p", 1, 0, 1, &settings.probability, error) &&
           argument_range(given, "scale", 0, 1, settings.scale, error) &&
           argument_range(given, "ratio", 1.0 / IMAGE_SIDE_MAX, IMAGE_SIDE_MAX, settings.ratio,
                          error) &&
           read_value(chain, given, &work, error) && chain_add_step(chain, &work, error);
}

const struct transform transform_random_erasing = {
    "RandomErasing", ROLE_COLOUR, {"p", "scale", "ratio", "value"}, add};
