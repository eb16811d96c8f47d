#include "daemon/codecs/varying.h"

#include "base/size.h"

uint32_t varying_axes(const struct shape *field)
{
    uint32_t count = 0;
    while (count < field->rank && field->sizes[count] == SIZE_VARIES) {
        count++;
    }
    return count;
}

bool shape_widen(struct shape *field, const struct shape *other)
{
    if (field->rank != other->rank) {
        return false;
    }
    uint32_t count = field->rank;
    while (count && field->sizes[count - 1] == other->sizes[count - 1]) {
        count--;
    }
    if (count > VARYING_AXES_MAX) {
        return false;
    }
    for (uint32_t axis = 0; axis < count; axis++) {
        field->sizes[axis] = SIZE_VARIES;
    }
    return true;
}

/* The varying axes, as a stretch of (depth, height, width, channels). */
static uint32_t first_place(uint32_t count)
{
    return count < 3 ? 3 - count : 0;
}

struct shape shape_of_picture(const struct shape *field, const struct picture *picture)
{
    const int64_t sizes[] = {picture->depth, picture->height, picture->width, picture->channels};
    const uint32_t count = MIN(varying_axes(field), VARYING_AXES_MAX);
    struct shape sample = *field;
    for (uint32_t axis = 0; axis < count; axis++) {
        sample.sizes[axis] = sizes[first_place(count) + axis];
    }
    return sample;
}

bool picture_of_shape(const struct shape *field, const struct shape *sample,
                      struct picture *picture, struct error *error)
{
    int64_t sizes[] = {1, 1, 1, 1};
    const uint32_t count = MIN(varying_axes(field), VARYING_AXES_MAX);
    for (uint32_t axis = 0; axis < MIN(count, sample->rank); axis++) {
        sizes[first_place(count) + axis] = MIN(sample->sizes[axis], INT32_MAX);
    }
    *picture = (struct picture){
        .depth = (uint16_t)sizes[0],
        .height = (uint32_t)sizes[1],
        .width = (uint32_t)sizes[2],
        .channels = (uint16_t)sizes[3],
    };
    struct shape described = shape_of_picture(field, picture);
    described.dtype = sample->dtype;
    return shape_equal(&described, sample) ||
           fail(error, ERROR_DATA, "its shape is %s, which is too large or does not fit %s",
                shape_text(sample).text, shape_text(field).text);
}
