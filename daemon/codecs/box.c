#include "daemon/codecs/box.h"

#include <string.h>

void box_simplify(struct box_copy *box)
{
    const uint32_t rank = box->rank;
    box->rank = 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (box->axes[axis].size > 1) {
            box->axes[box->rank++] = box->axes[axis];
        }
    }
    while (box->rank && box->axes[box->rank - 1].source_stride == box->item_bytes &&
           box->axes[box->rank - 1].target_stride == box->item_bytes) {
        box->item_bytes *= box->axes[--box->rank].size;
    }
}

static inline void copy_line(const struct box_axis axis, uint8_t *target, const uint8_t *source,
                             uint64_t item_bytes)
{
    for (uint64_t index = 0; index < axis.size; index++) {
        memcpy(target + index * axis.target_stride, source + index * axis.source_stride,
               item_bytes);
    }
}

static void copy_axes(const struct box_copy *box, uint32_t first, uint8_t *target,
                      const uint8_t *source)
{
    if (first == box->rank) {
        memcpy(target, source, box->item_bytes);
        return;
    }
    const struct box_axis axis = box->axes[first];
    if (first + 1 < box->rank) {
        for (uint64_t index = 0; index < axis.size; index++) {
            copy_axes(box, first + 1, target + index * axis.target_stride,
                      source + index * axis.source_stride);
        }
        return;
    }
    /* With a constant size, each memcpy becomes one move. */
    switch (box->item_bytes) {
    case 1:
        copy_line(axis, target, source, 1);
        break;
    case 2:
        copy_line(axis, target, source, 2);
        break;
    case 4:
        copy_line(axis, target, source, 4);
        break;
    case 8:
        copy_line(axis, target, source, 8);
        break;
    default:
        copy_line(axis, target, source, box->item_bytes);
    }
}

void box_copy(const struct box_copy *box, uint8_t *target, const uint8_t *source)
{
    copy_axes(box, 0, target + box->target_offset, source + box->source_offset);
}
