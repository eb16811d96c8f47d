#include "daemon/feed/transforms/transform.h"

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    int32_t classes = 0;
    double smoothing = 0;
    if (!argument_require(given, "num_classes", error) ||
        !argument_integers(given, "num_classes", 1, 1, CLASSES_MAX, &classes, error) ||
        !argument_numbers(given, "smoothing", 1, 0, 1, &smoothing, error)) {
        return false;
    }
    if (smoothing == 1) {
        return fail(error, ERROR_INVALID, "smoothing must be less than 1, or no label is left");
    }
    if (!is_integer(recipe->shape.dtype)) {
        return fail(error, ERROR_INVALID, "it takes integers, not %s; put ToDtype(\"int64\") first",
                    dtypes[recipe->shape.dtype].name);
    }
    const struct affine map = {.shift = -smoothing / classes / (1 - smoothing),
                               .scale = 1 - smoothing};
    return fuse_one_hot(recipe, classes, error) &&
           (smoothing == 0 || fuse_affine(recipe, &map, 1, error));
}

const struct transform transform_one_hot = {
    "OneHot", ROLE_VALUES, {"num_classes", "smoothing"}, add};
