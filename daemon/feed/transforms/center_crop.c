#include "daemon/feed/transforms/cut.h"

/* torchvision puts an odd pixel of padding at the end, and rounds a crop's offset to even. */
static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct cut *cut = opaque;
    for (uint32_t axis = 0; axis < cut->rank; axis++) {
        if (cut->has_axis[axis]) {
            int32_t excess = canvas->axes[axis].size - cut->sizes[axis];
            axis_crop(&canvas->axes[axis],
                      excess < 0 ? excess / 2 : (int32_t)nearbyint(excess / 2.0), cut->sizes[axis]);
        }
    }
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct cut cut = {0};
    if (!cut_read_sizes(chain, given, &cut, error)) {
        return false;
    }
    const bool pads = cut_may_overhang(&cut, &chain->recipe->shape);
    return cut_add(chain, &cut, (struct work){pads ? STEP_PADS : STEP_CROPS, apply, SETTINGS(cut)},
                   error);
}

const struct transform transform_center_crop = {"CenterCrop", ROLE_GEOMETRY, {"size", "axes"}, add};
