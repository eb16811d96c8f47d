#include "daemon/feed/transforms/cut.h"

struct settings {
    struct cut cut;
    double probability; /* for each axis */
};

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    for (uint32_t axis = 0; axis < AXES_MAX; axis++) {
        if (settings->cut.has_axis[axis] && random_chance(random, settings->probability)) {
            axis_flip(&canvas->axes[axis]);
        }
    }
}

static bool add_flip(struct chain *chain, const Gpufeed__Transform *given, struct cut cut,
                     struct error *error)
{
    struct settings settings = {cut, 0.5};
    const struct work work = {STEP_FLIPS, apply, SETTINGS(settings), .rank = cut.rank};
    return argument_numbers(given, "p", 1, 0, 1, &settings.probability, error) &&
           chain_add_step(chain, &work, error);
}

static bool add_horizontal(struct chain *chain, const Gpufeed__Transform *given,
                           struct error *error)
{
    return add_flip(chain, given, (struct cut){.has_axis[AXIS_X] = true}, error);
}

static bool add_vertical(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    return add_flip(chain, given, (struct cut){.has_axis[AXIS_Y] = true}, error);
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct cut cut = {0};
    int32_t order[AXES_MAX];
    return cut_read_axes(chain, given, 0, &cut, order, error) && add_flip(chain, given, cut, error);
}

const struct transform transform_random_flip = {"RandomFlip", ROLE_GEOMETRY, {"axes", "p"}, add};

const struct transform transform_random_horizontal_flip = {
    "RandomHorizontalFlip", ROLE_GEOMETRY, {"p"}, add_horizontal};

const struct transform transform_random_vertical_flip = {
    "RandomVerticalFlip", ROLE_GEOMETRY, {"p"}, add_vertical};
