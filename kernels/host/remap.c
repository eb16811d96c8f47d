#include "kernels/host/kernels.h"
#include "kernels/render.h"

#include <string.h>

/* With constants for the types, the choices among them fold away. */
KERNEL_INLINE void remap_as(struct render render, const struct render_job job,
                            enum dtype source_type, enum dtype target_type)
{
    render.source_type = source_type;
    render.target_type = target_type;
    for (int32_t y = 0; y < job.y.size; y++) {
        for (int32_t channel = 0; channel < render.channels; channel++) {
            for (int32_t x = 0; x < job.x.size; x++) {
                remap_element(&render, &job, x, y, channel);
            }
        }
    }
}

static bool only_moves(const struct render *render, const struct render_job *job)
{
    return render->source_type == render->target_type && !render->affine &&
           !render->channels_first && job->x.step == 1;
}

static void move_pixels(uint8_t *target, const uint8_t *source, size_t count, size_t pixel,
                        size_t stride)
{
    if (pixel == stride) {
        memcpy(target, source, count * pixel);
        return;
    }
    /* A JPEG's pixels have a spare byte. It moves too, and the next pixel covers it. */
    size_t index = 0;
    for (; pixel == 3 && stride == 4 && index + 1 < count; index++) {
        memcpy(target + 3 * index, source + 4 * index, 4);
    }
    for (; index < count; index++) {
        memcpy(target + pixel * index, source + stride * index, pixel);
    }
}

static void move_rows(const struct render *render, const struct render_job *job)
{
    const size_t element = dtypes[render->source_type].size;
    const size_t pixel = element * (size_t)render->channels;
    for (int32_t y = 0; y < job->y.size; y++) {
        uint8_t *target = job->target + (size_t)y * (size_t)job->x.size * pixel;
        const size_t begin = (size_t)job->x.visible_begin;
        const size_t end = axis_shows(&job->y, y) ? (size_t)job->x.visible_end : begin;
        memset(target, 0, begin * pixel);
        memset(target + end * pixel, 0, ((size_t)job->x.size - end) * pixel);
        if (end > begin) {
            int32_t from = axis_source(&job->y, y) * job->row_stride +
                           axis_source(&job->x, job->x.visible_begin) * job->pixel_stride;
            move_pixels(target + begin * pixel, job->source + (size_t)from * element, end - begin,
                        pixel, (size_t)job->pixel_stride * element);
        }
    }
}

void host_remap(const struct render *render, const struct render_job *job)
{
    enum dtype source_type = render->source_type;
    enum dtype target_type = render->target_type;
    if (only_moves(render, job)) {
        move_rows(render, job);
    } else if (source_type == DTYPE_UINT8 && target_type == DTYPE_UINT8) {
        remap_as(*render, *job, DTYPE_UINT8, DTYPE_UINT8);
    } else if (source_type == DTYPE_UINT8 && target_type == DTYPE_FLOAT32) {
        remap_as(*render, *job, DTYPE_UINT8, DTYPE_FLOAT32);
    } else if (source_type == DTYPE_FLOAT32 && target_type == DTYPE_FLOAT32) {
        remap_as(*render, *job, DTYPE_FLOAT32, DTYPE_FLOAT32);
    } else if (source_type == DTYPE_UINT16 && target_type == DTYPE_INT64) {
        remap_as(*render, *job, DTYPE_UINT16, DTYPE_INT64);
    } else {
        remap_as(*render, *job, source_type, target_type);
    }
}
