/* Each element of the output is one of the source, or padding, converted. */
#pragma once

#include "kernels/render.h"

/* In place of an offset in the source. */
enum {
    PADDING = -1
};

KERNEL_INLINE bool axis_is_plain(const struct axis *axis)
{
    return axis->scaled == axis->length && axis->border == BORDER_CONSTANT;
}

/* The source pixel that an output pixel shows, or PADDING. */
KERNEL_INLINE int32_t axis_pick(const struct axis *axis, int32_t output)
{
    if (!axis_shows(axis, output)) {
        return PADDING;
    }
    int32_t place = axis->first + axis->step * output;
    if (axis->scaled != axis->length) {
        float centre = (float)place + (axis->interpolation == INTERPOLATE_NEAREST ? 0 : 0.5F);
        float reduction = (float)axis->length / (float)axis->scaled;
        place = lesser((int32_t)(centre * reduction), axis->length - 1);
    }
    return axis->start + fold((enum border)axis->border, place, axis->length);
}

KERNEL_INLINE int32_t offset_along(int32_t offset, const struct axis *axis, int32_t output,
                                   int32_t stride)
{
    int32_t pixel = axis_pick(axis, output);
    return offset == PADDING || pixel == PADDING ? PADDING : offset + pixel * stride;
}

/* Of the output, with all of a volume's planes one below another. */
KERNEL_INLINE int32_t remap_rows(const struct render_job *job)
{
    return job->y.size * (job->outer ? job->outer->axes[0].size * job->outer->axes[1].size : 1);
}

/* An element's offset in the source is its row's and its column's together. */
KERNEL_INLINE int32_t remap_row_offset(const struct render_job *job, int32_t row)
{
    const struct outer_axes *outer = job->outer;
    if (!outer) {
        return offset_along(0, &job->y, row, job->row_stride);
    }
    int32_t plane = row / job->y.size;
    int32_t offset = offset_along(0, &job->y, row % job->y.size, job->row_stride);
    offset = offset_along(offset, &outer->axes[1], plane % outer->axes[1].size, outer->strides[1]);
    return offset_along(offset, &outer->axes[0], plane / outer->axes[1].size, outer->strides[0]);
}

KERNEL_INLINE int32_t remap_column_offset(const struct render *render, const struct render_job *job,
                                          int32_t x, int32_t channel)
{
    return offset_along(render->is_one_hot ? 0 : channel, &job->x, x, job->pixel_stride);
}

KERNEL_INLINE int32_t join_offsets(int32_t row, int32_t column)
{
    return (row | column) < 0 ? PADDING : row + column;
}

KERNEL_INLINE int32_t remap_target_index(const struct render *render, int32_t pixels, int32_t pixel,
                                         int32_t channel)
{
    return render->channels_first ? channel * pixels + pixel : pixel * render->channels + channel;
}

/* ---- Values ---- */

KERNEL_INLINE bool only_moves(const struct render *render)
{
    return render->source_type == render->target_type && !render->affine && !render->standardizes &&
           !render->fill && !render->clips && !render->is_one_hot;
}

/* Whether float32 carries a value from source to target. */
KERNEL_INLINE bool converts_in_float(const struct render *render)
{
    if (is_integer(render->source_type) && is_integer(render->target_type)) {
        return render->source_type == render->target_type && !render->is_one_hot &&
               (render->source_type == DTYPE_UINT8 || render->source_type == DTYPE_INT16);
    }
    return render->source_type != DTYPE_FLOAT64 && render->target_type != DTYPE_FLOAT64 &&
           !render->is_one_hot;
}

KERNEL_INLINE double fill_of(const struct render *render, int32_t channel)
{
    return render->fill ? render->fill[channel] : 0;
}

KERNEL_INLINE float map_float(const struct render *render, int32_t channel, float value)
{
    value =
        render->clips ? float_within(value, (float)render->lowest, (float)render->highest) : value;
    return apply_affine(render, channel, value);
}

KERNEL_INLINE int64_t map_integer(const struct render *render, int64_t value)
{
    if (render->clips) {
        double wide = render->source_type == DTYPE_UINT64 ? (double)(uint64_t)value : (double)value;
        value = wide < render->lowest ? integer_from_double(render->source_type, render->lowest)
                                      : value;
        value = wide > render->highest ? integer_from_double(render->source_type, render->highest)
                                       : value;
    }
    if (render->shift >= 0) {
        return (int64_t)((uint64_t)value << render->shift);
    }
    return render->source_type == DTYPE_UINT64 ? (int64_t)((uint64_t)value >> -render->shift)
                                               : value >> -render->shift;
}

KERNEL_INLINE double map_double(const struct render *render, int32_t channel, double value)
{
    value = render->clips && value < render->lowest ? render->lowest : value;
    value = render->clips && value > render->highest ? render->highest : value;
    const struct affine *affine = render->affine;
    return affine ? (value - affine[channel].shift) * affine[channel].scale : value;
}

/* `from` may be PADDING. */
KERNEL_INLINE void convert_element(const struct render *render, const struct render_job *job,
                                   int32_t from, int32_t to, int32_t channel)
{
    const enum dtype type = render->source_type;
    if (converts_in_float(render)) {
        float value =
            from == PADDING ? (float)fill_of(render, channel) : load_float(type, job->source, from);
        store_float(render->target_type, job->target, to, map_float(render, channel, value));
    } else if (render->is_one_hot) {
        double value = (from == PADDING ? 0 : load_integer(type, job->source, from)) == channel;
        store_double(render->target_type, job->target, to, map_double(render, channel, value));
    } else if (is_integer(type) && is_integer(render->target_type)) {
        int64_t value = from == PADDING ? (int64_t)fill_of(render, channel)
                                        : load_integer(type, job->source, from);
        store_integer(render->target_type, job->target, to, map_integer(render, value));
    } else {
        double value =
            from == PADDING ? fill_of(render, channel) : load_double(type, job->source, from);
        store_double(render->target_type, job->target, to, map_double(render, channel, value));
    }
}

KERNEL_INLINE struct render render_for(struct render render, const struct render_job *job)
{
    render.affine = render.standardizes ? job->own_affine : render.affine;
    return render;
}
