#include "daemon/feed/transforms/transform.h"

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const double *probability = opaque;
    if (random_chance(random, *probability)) {
        canvas_tint(canvas, TINT_GRAY, 0);
    }
}

static int32_t channels_of(const struct shape *image)
{
    return image->rank == 3 ? (int32_t)image->sizes[2] : 1;
}

static bool add_gray(struct chain *chain, double probability, int32_t channels, struct error *error)
{
    struct shape *shape = &chain->recipe->shape;
    const bool changes = channels != channels_of(shape);
    if (!changes && channels == 1) {
        return true;
    }
    if (changes && chain->gates.count) {
        return fail(error, ERROR_INVALID,
                    "in RandomApply it must keep the number of channels, as RandomGrayscale does");
    }
    const struct work work = {STEP_TINTS, apply, SETTINGS(probability), .tint_count = 1,
                              .channels = changes ? channels : 0};
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    shape->rank = 3;
    shape->sizes[2] = channels;
    return true;
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    int32_t channels = 1;
    if (!argument_integers(given, "num_output_channels", 1, 1, 3, &channels, error) ||
        channels == 2) {
        return fail(error, ERROR_INVALID, "num_output_channels must be 1 or 3");
    }
    return chain_check_colour(chain, error) && add_gray(chain, 1, channels, error);
}

static bool add_random(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    double probability = 0.1;
    return argument_numbers(given, "p", 1, 0, 1, &probability, error) &&
           chain_check_colour(chain, error) &&
           add_gray(chain, probability, channels_of(&chain->recipe->shape), error);
}

const struct transform transform_grayscale = {
    "Grayscale", ROLE_COLOUR, {"num_output_channels"}, add};

const struct transform transform_random_grayscale = {
    "RandomGrayscale", ROLE_COLOUR, {"p"}, add_random};
