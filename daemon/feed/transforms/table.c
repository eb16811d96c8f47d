#include "base/memory.h"
#include "daemon/feed/transforms/transform.h"

#define TRANSFORMS(X)         \
    X(center_crop)            \
    X(channels_first)         \
    X(normalize)              \
    X(random_horizontal_flip) \
    X(random_resized_crop)    \
    X(resize)                 \
    X(to_dtype)

#define DECLARE(name) extern const struct transform transform_##name;
#define ADDRESS(name) &transform_##name,

TRANSFORMS(DECLARE)

static const struct transform *const transforms[] = {TRANSFORMS(ADDRESS)};

static bool takes_argument(const struct transform *transform, const char *name)
{
    for (size_t index = 0; index < ARGUMENTS_MAX && transform->arguments[index]; index++) {
        if (!strcmp(transform->arguments[index], name)) {
            return true;
        }
    }
    return false;
}

static bool add(const struct transform *transform, struct recipe *recipe,
                const Gpufeed__Transform *given, struct error *error)
{
    for (size_t index = 0; index < given->n_arguments; index++) {
        if (!takes_argument(transform, given->arguments[index]->name)) {
            return fail(error, ERROR_INVALID, "it has no argument '%s'",
                        given->arguments[index]->name);
        }
    }
    return transform->add(recipe, given, error);
}

bool transform_add(struct recipe *recipe, const Gpufeed__Transform *given, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(transforms); index++) {
        if (!strcmp(transforms[index]->name, given->name)) {
            return add(transforms[index], recipe, given, error) ||
                   fail_within(error, "%s", given->name);
        }
    }
    error_set(error, ERROR_INVALID, "there is no transform '%s'; there are", given->name);
    for (size_t index = 0; index < COUNT_OF(transforms); index++) {
        error_append(error, "%s %s", index ? "," : "", transforms[index]->name);
    }
    return false;
}
