#include "daemon/feed/transforms/transform.h"

static void apply(const void *settings, struct geometry *geometry, struct random *random)
{
    const double *probability = settings;
    if (random_between(random, 0, 1) < *probability) {
        axis_flip(&geometry->x);
    }
}

static bool add(struct recipe *recipe, const Gpufeed__Transform *given, struct error *error)
{
    double probability = 0.5;
    return argument_numbers(given, "p", 1, 0, 1, &probability, error) &&
           recipe_add_step(recipe, STEP_FLIPS, apply, &probability, sizeof probability, error);
}

const struct transform transform_random_horizontal_flip = {"RandomHorizontalFlip", {"p"}, add};
