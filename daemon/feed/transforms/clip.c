#include "daemon/feed/transforms/transform.h"

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    const enum dtype type = chain->recipe->shape.dtype;
    double lowest = -INFINITY;
    double highest = INFINITY;
    if (!argument_numbers(given, "min", 1, -INFINITY, INFINITY, &lowest, error) ||
        !argument_numbers(given, "max", 1, -INFINITY, INFINITY, &highest, error)) {
        return false;
    }
    if (!given->n_arguments || lowest > highest) {
        return fail(error, ERROR_INVALID, "give min, max or both, with min no more than max");
    }
    if (is_integer(type) && (trunc(lowest) != lowest || trunc(highest) != highest)) {
        return fail(error, ERROR_INVALID,
                    "min and max must be whole numbers for %s; or put ToDtype(\"float32\") first",
                    dtypes[type].name);
    }
    if (is_integer(type) && (held_in(type, lowest) < lowest || held_in(type, highest) > highest)) {
        return fail(error, ERROR_INVALID, "no %s is from %g to %g", dtypes[type].name, lowest,
                    highest);
    }
    if (chain->scale == SCALE_OF_INTEGERS && highest <= 1) {
        chain->scale = SCALE_UNKNOWN;
    }
    return fuse_clip(chain->recipe, lowest, highest, error);
}

const struct transform transform_clip = {"Clip", ROLE_VALUES, {"min", "max"}, add};
