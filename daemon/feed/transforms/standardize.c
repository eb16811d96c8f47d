#include "daemon/feed/transforms/transform.h"

static bool add_as(enum pass_kind kind, struct chain *chain, const Gpufeed__Transform *given,
                   struct error *error)
{
    const struct shape *shape = &chain->recipe->shape;
    bool per_channel = false;
    if (!argument_flag(given, "per_channel", &per_channel, error)) {
        return false;
    }
    if (per_channel && (!shape->rank || shape->sizes[shape->rank - 1] == SIZE_VARIES)) {
        return fail(error, ERROR_INVALID, "the last axis of %s cannot be its channels",
                    shape_text(shape).text);
    }
    return fuse_moments(chain->recipe, kind, per_channel, error);
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    if (!dtype_is_float(chain->recipe->shape.dtype)) {
        return fail(error, ERROR_INVALID, "it takes floats, not %s; put ToDtype(\"float32\") first",
                    dtypes[chain->recipe->shape.dtype].name);
    }
    chain->scale = SCALE_NORMALIZED;
    return add_as(PASS_STANDARDIZE, chain, given, error);
}

/* A sample becomes a count, a mean and a variance, for each channel or for all. */
static bool add_moments(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    return add_as(PASS_MOMENTS, chain, given, error);
}

const struct transform transform_standardize = {"Standardize", ROLE_VALUES, {"per_channel"}, add};

const struct transform transform_moments = {"Moments", ROLE_VALUES, {"per_channel"}, add_moments};
