#include "daemon/feed/geometry.h"

#include "kernels/remap.h"

#include <assert.h>

struct axis axis_whole(int32_t size)
{
    return (struct axis){
        .length = size, .scaled = size, .step = 1, .size = size, .visible_end = size};
}

void axis_crop(struct axis *axis, int32_t offset, int32_t size)
{
    axis->first += axis->step * offset;
    axis->size = size;
    axis->visible_begin = within(axis->visible_begin - offset, 0, size);
    axis->visible_end = within(axis->visible_end - offset, 0, size);
}

void axis_flip(struct axis *axis)
{
    int32_t visible_begin = axis->visible_begin;
    axis->first += axis->step * (axis->size - 1);
    axis->step = (int16_t)-axis->step;
    axis->visible_begin = axis->size - axis->visible_end;
    axis->visible_end = axis->size - visible_begin;
}

void axis_resize(struct axis *axis, int32_t size, enum interpolation interpolation)
{
    assert(axis_is_plain(axis));
    assert(axis->visible_begin == 0 && axis->visible_end == axis->size);

    /* The filter is symmetric, so a flip before it can as well come after. */
    bool is_flipped = axis->step < 0;
    int32_t start = axis_source(axis, is_flipped ? axis->size - 1 : 0);
    int32_t length = axis->size;
    *axis = axis_whole(size);
    axis->start = start;
    axis->length = length;
    axis->interpolation = (uint8_t)interpolation;
    if (is_flipped) {
        axis_flip(axis);
    }
}

void axis_pad(struct axis *axis, int32_t before, int32_t after, enum border border)
{
    if (border == BORDER_CONSTANT || !axis->size) {
        axis_crop(axis, -before, before + axis->size + after);
        return;
    }
    /* What repeats is what is shown, so that becomes the whole source. */
    axis_resize(axis, axis->size, INTERPOLATE_NEAREST);
    axis_crop(axis, -before, before + axis->size + after);
    axis->border = (uint8_t)border;
    axis->visible_begin = 0;
    axis->visible_end = axis->size;
}

static struct reach reach_of(const struct axis *axis)
{
    if (axis->border != BORDER_CONSTANT) {
        return (struct reach){0, axis->length};
    }
    bool picks = axis->interpolation >= INTERPOLATE_NEAREST ||
                 (axis->scaled == axis->length && axis->interpolation != INTERPOLATE_BICUBIC);
    if (!picks || axis->visible_begin >= axis->visible_end) {
        return axis_outputs_reach(axis, 0, axis->size);
    }
    int32_t one = axis_pick(axis, axis->visible_begin) - axis->start;
    int32_t other = axis_pick(axis, axis->visible_end - 1) - axis->start;
    return (struct reach){lesser(one, other), greater(one, other) + 1};
}

void axis_reach(const struct axis *axis, int32_t *first, int32_t *count)
{
    const struct reach reach = reach_of(axis);
    /* A GPU may round the taps' bounds the other way. */
    int32_t margin = axis->scaled != axis->length;
    int32_t begin = greater(reach.begin - margin, 0);
    int32_t end = lesser(reach.end + margin, axis->length);
    *first = axis->start + begin;
    *count = end - begin;
}
