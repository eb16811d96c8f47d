#include "daemon/feed/transforms/transform.h"

/* The value that stands for full brightness. */
static double full_scale(enum dtype dtype)
{
    const struct dtype_traits *traits = &dtypes[dtype];
    if (dtype_is_float(dtype) || traits->kind == KIND_BOOL) {
        return 1;
    }
    return ldexp(1, 8 * (int)traits->size - (traits->kind == KIND_SIGNED)) - 1;
}

static bool find_factor(enum dtype from, enum dtype to, double *factor, struct error *error)
{
    if (dtype_is_float(to)) {
        *factor = 1 / full_scale(from);
        return true;
    }
    if (dtype_is_float(from) && to != DTYPE_BOOL && dtypes[to].size <= 2) {
        /* Just under the next integer, as in torchvision: each then takes an equal share. */
        *factor = full_scale(to) + 1 - 1e-3;
        return true;
    }
    return fail(error, ERROR_INVALID, "it cannot scale %s to %s", dtypes[from].name,
                dtypes[to].name);
}

static bool add(struct recipe *recipe, const Gpufeed__Transform *given, struct error *error)
{
    double scale = 0;
    if (!argument_require(given, "dtype", error) ||
        !argument_numbers(given, "scale", 1, 0, 1, &scale, error)) {
        return false;
    }
    const char *name = argument_find(given, "dtype")->text;
    enum dtype dtype = DTYPE_COUNT;
    if (!dtype_from_name(name, &dtype) || dtypes[dtype].kind == KIND_COMPLEX) {
        return fail(error, ERROR_INVALID,
                    "'%s' is not a type that it makes; use a name such as 'float32', 'bfloat16' or "
                    "'int64'",
                    name);
    }
    if (dtype == recipe->shape.dtype) {
        return true;
    }
    double factor = 1;
    return (scale == 0 || find_factor(recipe->shape.dtype, dtype, &factor, error)) &&
           recipe_add_conversion(recipe, dtype, factor, error);
}

const struct transform transform_to_dtype = {"ToDtype", {"dtype", "scale"}, add};
