#include "daemon/feed/geometry.h"

#include "kernels/render.h"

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
    axis->step = -axis->step;
    axis->visible_begin = axis->size - axis->visible_end;
    axis->visible_end = axis->size - visible_begin;
}

void axis_resize(struct axis *axis, int32_t size)
{
    assert(axis->scaled == axis->length);
    assert(axis->visible_begin == 0 && axis->visible_end == axis->size);

    /* The filter is symmetric, so a flip before it can as well come after. */
    bool is_flipped = axis->step < 0;
    int32_t start = axis_source(axis, is_flipped ? axis->size - 1 : 0);
    int32_t length = axis->size;
    *axis = axis_whole(size);
    axis->start = start;
    axis->length = length;
    if (is_flipped) {
        axis_flip(axis);
    }
}

void axis_reach(const struct axis *axis, int32_t *first, int32_t *count)
{
    const struct reach reach = axis_outputs_reach(axis, 0, axis->size);
    /* A GPU may round the taps' bounds the other way. */
    int32_t margin = axis->scaled != axis->length;
    int32_t begin = greater(reach.begin - margin, 0);
    int32_t end = lesser(reach.end + margin, axis->length);
    *first = axis->start + begin;
    *count = end - begin;
}
