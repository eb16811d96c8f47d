#include "daemon/feed/transforms/transform.h"

/* torchvision puts an odd pixel of padding at the end, and rounds a crop's offset to even. */
static void crop_middle(struct axis *axis, int32_t size)
{
    int32_t excess = axis->size - size;
    axis_crop(axis, excess < 0 ? excess / 2 : (int32_t)nearbyint(excess / 2.0), size);
}

static void apply(const void *settings, struct geometry *geometry, struct random *random)
{
    const struct image_size *size = settings;
    crop_middle(&geometry->x, size->width);
    crop_middle(&geometry->y, size->height);
}

static bool add(struct recipe *recipe, const Gpufeed__Transform *given, struct error *error)
{
    struct image_size size = {0};
    if (!argument_require(given, "size", error) || !argument_size(given, "size", &size, error) ||
        !recipe_add_step(recipe, STEP_CROPS, apply, &size, sizeof size, error)) {
        return false;
    }
    recipe->shape.sizes[0] = size.height;
    recipe->shape.sizes[1] = size.width;
    return true;
}

const struct transform transform_center_crop = {"CenterCrop", {"size"}, add};
