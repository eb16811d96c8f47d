#include "daemon/feed/transforms/transform.h"

static int value_bits(enum dtype dtype)
{
    return 8 * (int)dtypes[dtype].size - (dtypes[dtype].kind == KIND_SIGNED);
}

/* The value that stands for full brightness. */
static double brightest(enum dtype dtype)
{
    return dtype_is_float(dtype) || dtype == DTYPE_BOOL ? 1 : ldexp(1, value_bits(dtype)) - 1;
}

static bool find_scaling(enum dtype from, enum dtype to, double *factor, int *shift,
                         struct error *error)
{
    if (dtype_is_float(to)) {
        *factor = 1 / brightest(from);
        return true;
    }
    if (!dtype_is_float(from) && from != DTYPE_BOOL && to != DTYPE_BOOL) {
        *shift = value_bits(to) - value_bits(from);
        return true;
    }
    if (dtype_is_float(from) && to != DTYPE_BOOL &&
        dtypes[to].size <= (from == DTYPE_FLOAT64 ? 4 : 2)) {
        /* Just under the next integer, as in torchvision: each then takes an equal share. */
        *factor = brightest(to) + 1 - 1e-3;
        return true;
    }
    return fail(error, ERROR_INVALID, "it cannot scale %s to %s", dtypes[from].name,
                dtypes[to].name);
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    bool scales = false;
    if (!argument_require(given, "dtype", error) ||
        !argument_flag(given, "scale", &scales, error)) {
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
    int shift = 0;
    if (!dtype_is_float(dtype)) {
        chain->scale = SCALE_UNKNOWN;
    } else if (!scales && brightest(recipe->shape.dtype) > 1) {
        chain->scale = SCALE_OF_INTEGERS;
    }
    return (!scales || find_scaling(recipe->shape.dtype, dtype, &factor, &shift, error)) &&
           fuse_conversion(recipe, dtype, factor, shift, error);
}

const struct transform transform_to_dtype = {
    "ToDtype", ROLE_VALUES, {"dtype", "scale", "for_mask"}, add};
