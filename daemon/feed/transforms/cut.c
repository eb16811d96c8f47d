#include "daemon/feed/transforms/cut.h"

#include "base/size.h"
#include "daemon/codecs/varying.h"

/* With these, no chain of steps takes a place past 32 bits. */
enum {
    PADDING_MAX = 1 << 14,
    CUT_LENGTH_MAX = 1 << 24,
};

/* The axes that are neither channels nor features. A mask has its leader's. */
static size_t spatial_rank(const struct chain *chain)
{
    const struct recipe *recipe = chain->is_mask ? chain->recipe->leader : chain->recipe;
    const bool is_as_stored = chain->is_mask || recipe->shape.rank == recipe->stored.rank;
    const struct shape *shape = is_as_stored ? &recipe->stored : &recipe->shape;
    if (shape->rank == 1 || shape_is_padded(shape)) {
        return 1;
    }
    return shape->rank > 3 || varying_axes(shape) == 3 ? 3 : 2;
}

bool cut_read_axes(const struct chain *chain, const Gpufeed__Transform *given, size_t count,
                   struct cut *cut, int32_t order[AXES_MAX], struct error *error)
{
    const struct shape *shape = &chain->recipe->shape;
    const bool has_axes = argument_find(given, "axes") != NULL;
    const size_t axes = has_axes    ? argument_count(given, "axes")
                        : count > 1 ? count
                                    : spatial_rank(chain);
    if (!axes || axes > MIN(shape->rank, AXES_MAX)) {
        return fail(error, ERROR_INVALID,
                    "it takes 1 to %d of a sample's first axes, not %zu of shape %s", AXES_MAX,
                    axes, shape_text(shape).text);
    }
    if (count > 1 && (count != axes || (!has_axes && count < spatial_rank(chain)))) {
        return fail(error, ERROR_INVALID,
                    "for samples of shape %s, give one size, or one for each of `axes`",
                    shape_text(shape).text);
    }
    for (size_t index = 0; index < axes; index++) {
        order[index] = (int32_t)index;
    }
    if (!argument_integers(given, "axes", axes, 0, (int32_t)MIN(shape->rank, AXES_MAX) - 1, order,
                           error)) {
        return false;
    }
    for (size_t index = 0; index < axes; index++) {
        if (cut->has_axis[order[index]]) {
            return fail(error, ERROR_INVALID, "axes has %d twice", order[index]);
        }
        cut->has_axis[order[index]] = true;
        cut->rank = MAX(cut->rank, (uint32_t)order[index] + 1);
    }
    return true;
}

bool cut_read_sizes(const struct chain *chain, const Gpufeed__Transform *given, struct cut *cut,
                    struct error *error)
{
    const size_t count = MAX(argument_count(given, "size"), 1);
    const int32_t longest = recipe_has_images(chain->recipe) ? IMAGE_SIDE_MAX : CUT_LENGTH_MAX;
    int32_t order[AXES_MAX] = {0};
    int32_t sizes[AXES_MAX] = {0};
    if (!argument_require(given, "size", error) ||
        !cut_read_axes(chain, given, count, cut, order, error) ||
        !argument_integers(given, "size", count, 1, longest, sizes, error)) {
        return false;
    }
    for (size_t axis = 0; axis < AXES_MAX; axis++) {
        cut->sizes[axis] = sizes[0];
    }
    for (size_t index = 0; index < count; index++) {
        cut->sizes[order[index]] = sizes[index];
    }
    return true;
}

/* torchvision's order is left, top, right, bottom. */
static bool read_widths(const Gpufeed__Transform *given, struct cut *cut, struct error *error)
{
    const size_t count = MAX(argument_count(given, "padding"), 1);
    const bool is_image = cut->rank == 2 && cut->has_axis[AXIS_Y];
    int32_t widths[4] = {0};
    if (count != 1 && !(is_image && (count == 2 || count == 4))) {
        return fail(error, ERROR_INVALID,
                    "padding must be a number or, for an image, (left and right, top and bottom) "
                    "or (left, top, right, bottom)");
    }
    if (!argument_integers(given, "padding", count, -PADDING_MAX, PADDING_MAX, widths, error)) {
        return false;
    }
    for (size_t axis = 0; axis < cut->rank; axis++) {
        const size_t first = axis == AXIS_Y;
        cut->before[axis] = cut->has_axis[axis] ? widths[first % count] : 0;
        cut->after[axis] = cut->has_axis[axis] ? widths[(first + 2) % count] : 0;
    }
    return true;
}

bool cut_read_padding(const struct chain *chain, const Gpufeed__Transform *given, struct cut *cut,
                      struct work *work, struct error *error)
{
    static const char *const modes[] = {[BORDER_CONSTANT] = "constant",
                                        [BORDER_EDGE] = "edge",
                                        [BORDER_REFLECT] = "reflect",
                                        [BORDER_SYMMETRIC] = "symmetric",
                                        NULL};
    unsigned mode = BORDER_CONSTANT;
    struct fill fill = {0};
    if (!read_widths(given, cut, error) ||
        !argument_word(given, "padding_mode", modes, &mode, error) ||
        !argument_fill(chain, given, "fill", MAX(cut->rank, spatial_rank(chain) > 1 ? 2 : 1), &fill,
                       error)) {
        return false;
    }
    cut->border = mode;
    work->border = mode;
    /* Zeros cost nothing. */
    for (size_t index = 0; mode == BORDER_CONSTANT && index < fill.count; index++) {
        work->fill = fill.values[index] != 0 ? fill : work->fill;
    }
    return true;
}

static bool overhangs(const struct cut *cut, const struct shape *shape, bool if_it_varies)
{
    bool does = false;
    for (uint32_t axis = 0; axis < cut->rank; axis++) {
        const int64_t size = shape->sizes[axis];
        does |=
            cut->has_axis[axis] &&
            (size == SIZE_VARIES ? if_it_varies
                                 : cut->before[axis] + size + cut->after[axis] < cut->sizes[axis]);
    }
    return does;
}

bool cut_may_overhang(const struct cut *cut, const struct shape *shape)
{
    return overhangs(cut, shape, true);
}

bool cut_must_overhang(const struct cut *cut, const struct shape *shape)
{
    return overhangs(cut, shape, false);
}

bool cut_add(struct chain *chain, const struct cut *cut, struct work work, struct error *error)
{
    work.rank = cut->rank;
    if (work.kind != STEP_PADS) {
        work.fill = (struct fill){0};
    }
    if (!chain_add_step(chain, &work, error)) {
        return false;
    }
    for (uint32_t axis = 0; axis < cut->rank; axis++) {
        if (cut->has_axis[axis]) {
            chain->recipe->shape.sizes[axis] = cut->sizes[axis];
        }
    }
    return true;
}
