#include "daemon/feed/transforms/cut.h"

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct cut *cut = opaque;
    for (uint32_t axis = 0; axis < cut->rank; axis++) {
        if (cut->before[axis] + canvas->axes[axis].size + cut->after[axis] < 1) {
            canvas->problem = "has nothing left after the negative padding";
        }
    }
    for (uint32_t axis = 0; !canvas->problem && axis < cut->rank; axis++) {
        axis_pad(&canvas->axes[axis], cut->before[axis], cut->after[axis], cut->border);
    }
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    struct cut cut = {0};
    struct work work = {STEP_PADS, apply, SETTINGS(cut)};
    int32_t order[AXES_MAX];
    if (!argument_require(given, "padding", error) ||
        !cut_read_axes(chain, given, 0, &cut, order, error) ||
        !cut_read_padding(chain, given, &cut, &work, error)) {
        return false;
    }
    const struct shape before = recipe->shape;
    work.rank = cut.rank;
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    for (uint32_t axis = 0; axis < cut.rank; axis++) {
        const int32_t growth = cut.before[axis] + cut.after[axis];
        if (before.sizes[axis] == SIZE_VARIES) {
            recipe->may_refuse |= growth < 0;
        } else if (before.sizes[axis] + growth > 0) {
            recipe->shape.sizes[axis] += growth;
        } else {
            return fail(error, ERROR_INVALID, "the negative padding leaves nothing of shape %s",
                        shape_text(&before).text);
        }
    }
    return true;
}

const struct transform transform_pad = {
    "Pad", ROLE_GEOMETRY, {"padding", "fill", "padding_mode", "axes"}, add};
