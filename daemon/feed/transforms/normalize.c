#include "base/memory.h"
#include "base/size.h"
#include "daemon/feed/transforms/transform.h"

#include <stdlib.h>

static bool check_values(const Gpufeed__Argument *argument, const struct shape *shape,
                         struct error *error)
{
    int64_t channels = shape->rank ? shape->sizes[shape->rank - 1] : 1;
    if (argument->n_numbers != 1 && (int64_t)argument->n_numbers != channels) {
        return fail(error, ERROR_INVALID,
                    "%s has %zu values, but samples have shape %s; give one value, or one for each "
                    "place on the last axis",
                    argument->name, argument->n_numbers, shape_text(shape).text);
    }
    bool divides = !strcmp(argument->name, "std");
    for (size_t index = 0; index < argument->n_numbers; index++) {
        double value = argument->numbers[index];
        if (!isfinite(value) || (divides && !isfinite(1 / value))) {
            return fail(error, ERROR_INVALID, "%s cannot be %g", argument->name, value);
        }
    }
    return argument->n_numbers || fail(error, ERROR_INVALID, "%s is empty", argument->name);
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    if (!argument_require(given, "mean", error) || !argument_require(given, "std", error)) {
        return false;
    }
    if (!dtype_is_float(recipe->shape.dtype)) {
        return fail(error, ERROR_INVALID,
                    "it takes floats, not %s; put ToDtype(\"float32\", scale=True) first",
                    dtypes[recipe->shape.dtype].name);
    }
    const Gpufeed__Argument *mean = argument_find(given, "mean");
    const Gpufeed__Argument *deviation = argument_find(given, "std");
    if (!check_values(mean, &recipe->shape, error) ||
        !check_values(deviation, &recipe->shape, error)) {
        return false;
    }

    size_t count = MAX(mean->n_numbers, deviation->n_numbers);
    bool is_normalized = chain->scale == SCALE_NORMALIZED;
    struct affine *maps = allocate(count, sizeof *maps, error);
    for (size_t index = 0; maps && index < count; index++) {
        maps[index].shift = mean->numbers[mean->n_numbers > 1 ? index : 0];
        maps[index].scale = 1 / deviation->numbers[deviation->n_numbers > 1 ? index : 0];
        /* With other means, it may be a way to bring values to between 0 and 1. */
        is_normalized |= maps[index].shift > 0 && maps[index].shift <= 1;
    }
    chain->scale = is_normalized ? SCALE_NORMALIZED : SCALE_UNKNOWN;
    bool added = maps && fuse_affine(recipe, maps, count, error);
    free(maps);
    return added;
}

const struct transform transform_normalize = {"Normalize", ROLE_VALUES, {"mean", "std"}, add};
