#include "base/memory.h"
#include "daemon/feed/transforms/transform.h"

#define TRANSFORMS(X)         \
    X(center_crop)            \
    X(channels_first)         \
    X(clip)                   \
    X(color_jitter)           \
    X(gaussian_blur)          \
    X(grayscale)              \
    X(moments)                \
    X(normalize)              \
    X(one_hot)                \
    X(pad)                    \
    X(rand_augment)           \
    X(random_affine)          \
    X(random_apply)           \
    X(random_crop)            \
    X(random_erasing)         \
    X(random_flip)            \
    X(random_foreground_crop) \
    X(random_grayscale)       \
    X(random_horizontal_flip) \
    X(random_resize)          \
    X(random_resized_crop)    \
    X(random_rotation)        \
    X(random_vertical_flip)   \
    X(reshape)                \
    X(resize)                 \
    X(standardize)            \
    X(to_dtype)               \
    X(trivial_augment_wide)

#define DECLARE(name) extern const struct transform transform_##name;
#define ADDRESS(name) &transform_##name,

TRANSFORMS(DECLARE)

static const struct transform *const transforms[] = {TRANSFORMS(ADDRESS)};

const struct transform *transform_find(const char *name, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(transforms); index++) {
        if (!strcmp(transforms[index]->name, name)) {
            return transforms[index];
        }
    }
    error_set(error, ERROR_INVALID, "there is no transform '%s'; there are", name);
    for (size_t index = 0; index < COUNT_OF(transforms); index++) {
        error_append(error, "%s %s", index ? "," : "", transforms[index]->name);
    }
    return NULL;
}
