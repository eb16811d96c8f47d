#include "kernels/remap.h"
#include "kernels/host/kernels.h"

#include <string.h>

/* With constants for the types, the choices among them fold away. */
KERNEL_INLINE void convert_row(struct render render, const struct render_job job,
                               enum dtype source_type, enum dtype target_type, int32_t row)
{
    render.source_type = source_type;
    render.target_type = target_type;
    const int32_t offset = remap_row_offset(&job, row);
    const int32_t pixels = job.x.size * remap_rows(&job);
    const int32_t step = render.channels_first ? 1 : render.channels;
    /* Between these, the source is a plain run. */
    const bool has_run = offset != PADDING && axis_is_plain(&job.x) && !render.is_one_hot;
    const int32_t begin = has_run ? job.x.visible_begin : 0;
    const int32_t end = has_run ? job.x.visible_end : 0;
    for (int32_t channel = 0; channel < render.channels; channel++) {
        const int32_t to = remap_target_index(&render, pixels, row * job.x.size, channel);
        for (int32_t x = begin; x < end; x++) {
            int32_t from = offset + axis_source(&job.x, x) * job.pixel_stride + channel;
            if (from < 0) {
                __builtin_unreachable();
            }
            convert_element(&render, &job, from, to + x * step, channel);
        }
        for (int32_t x = begin ? 0 : end; x < job.x.size; x = x + 1 == begin ? end : x + 1) {
            int32_t from = join_offsets(offset, remap_column_offset(&render, &job, x, channel));
            convert_element(&render, &job, from, to + x * step, channel);
        }
    }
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

static void move_row(const struct render *render, const struct render_job *job, int32_t row)
{
    const size_t element = dtypes[render->source_type].size;
    const size_t pixel = element * (size_t)render->channels;
    const int32_t offset = remap_row_offset(job, row);
    const size_t begin = (size_t)job->x.visible_begin;
    const size_t end = offset == PADDING ? begin : (size_t)job->x.visible_end;
    uint8_t *target = job->target + (size_t)row * (size_t)job->x.size * pixel;
    memset(target, 0, begin * pixel);
    memset(target + end * pixel, 0, ((size_t)job->x.size - end) * pixel);
    if (end > begin) {
        int32_t from = offset + axis_source(&job->x, job->x.visible_begin) * job->pixel_stride;
        move_pixels(target + begin * pixel, job->source + (size_t)from * element, end - begin,
                    pixel, (size_t)job->pixel_stride * element);
    }
}

static void remap_row(const struct render *render, const struct render_job *job, int32_t row)
{
    const enum dtype source_type = render->source_type;
    const enum dtype target_type = render->target_type;
    if (only_moves(render) && !render->channels_first && job->x.step == 1 &&
        axis_is_plain(&job->x)) {
        move_row(render, job, row);
    } else if (source_type == DTYPE_UINT8 && target_type == DTYPE_UINT8) {
        convert_row(*render, *job, DTYPE_UINT8, DTYPE_UINT8, row);
    } else if (source_type == DTYPE_UINT8 && target_type == DTYPE_FLOAT32) {
        convert_row(*render, *job, DTYPE_UINT8, DTYPE_FLOAT32, row);
    } else if (source_type == DTYPE_INT16 && target_type == DTYPE_FLOAT32) {
        convert_row(*render, *job, DTYPE_INT16, DTYPE_FLOAT32, row);
    } else if (source_type == DTYPE_FLOAT32 && target_type == DTYPE_FLOAT32) {
        convert_row(*render, *job, DTYPE_FLOAT32, DTYPE_FLOAT32, row);
    } else if (source_type == DTYPE_UINT16 && target_type == DTYPE_INT64) {
        convert_row(*render, *job, DTYPE_UINT16, DTYPE_INT64, row);
    } else {
        convert_row(*render, *job, source_type, target_type, row);
    }
}

void host_remap(const struct render *render, const struct render_job *job)
{
    const struct render own = render_for(*render, job);
    for (int32_t row = 0; row < remap_rows(job); row++) {
        remap_row(&own, job, row);
    }
}
