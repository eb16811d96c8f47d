/*
 * The filter is separable. For each output row, source rows are first blended into one, which is
 * contiguous work that vectorises, and that row is then filtered across.
 */
#include "base/memory.h"
#include "kernels/host/kernels.h"
#include "kernels/render.h"

#include <stdlib.h>

/* The taps across, which all rows share. */
struct columns {
    struct taps *taps;
    float *weights; /* normalised, each column's after the last's */
    int32_t begin;  /* the source pixels that any column reads */
    int32_t end;
};

static float normaliser(const struct taps *taps)
{
    float sum = 0;
    for (int32_t tap = taps->begin; tap < taps->end; tap++) {
        sum += tap_weight(taps, (float)tap);
    }
    return sum > 0 ? 1 / sum : 0;
}

static bool columns_create(struct columns *columns, const struct axis *axis, struct error *error)
{
    columns->taps = allocate((size_t)axis->size, sizeof *columns->taps, error);
    if (!columns->taps) {
        return false;
    }
    size_t weight_count = 0;
    columns->begin = axis->length;
    for (int32_t x = axis->visible_begin; x < axis->visible_end; x++) {
        struct taps taps = axis_taps(axis, x);
        columns->taps[x] = taps;
        columns->begin = lesser(columns->begin, taps.begin);
        columns->end = greater(columns->end, taps.end);
        weight_count += (size_t)(taps.end - taps.begin);
    }
    columns->begin = lesser(columns->begin, columns->end);

    float *weight = allocate(weight_count, sizeof *weight, error);
    columns->weights = weight;
    for (int32_t x = 0; weight && x < axis->size; x++) {
        const struct taps *taps = &columns->taps[x];
        float scale = normaliser(taps);
        for (int32_t tap = taps->begin; tap < taps->end; tap++) {
            *weight++ = tap_weight(taps, (float)tap) * scale;
        }
    }
    return weight != NULL;
}

KERNEL_INLINE void add_row(enum dtype type, const uint8_t *restrict source, int32_t first,
                           float weight, float *restrict blend, int32_t count)
{
    for (int32_t index = 0; index < count; index++) {
        blend[index] += weight * load_float(type, source, first + index);
    }
}

KERNEL_INLINE void blend_rows(const struct render *render, const struct render_job *job,
                              const struct columns *columns, int32_t y, float *blend)
{
    int32_t count = (columns->end - columns->begin) * job->pixel_stride;
    memset(blend, 0, (size_t)count * sizeof *blend);

    const struct taps down = axis_taps(&job->y, y);
    float scale = normaliser(&down);
    for (int32_t tap = down.begin; tap < down.end; tap++) {
        float weight = tap_weight(&down, (float)tap) * scale;
        int32_t first = (job->y.start + tap) * job->row_stride +
                        (job->x.start + columns->begin) * job->pixel_stride;
        if (render->source_type == DTYPE_UINT8) {
            add_row(DTYPE_UINT8, job->source, first, weight, blend, count);
        } else {
            add_row(render->source_type, job->source, first, weight, blend, count);
        }
    }
}

/* With a constant 4 for `stride`, a pixel is one vector. */
KERNEL_INLINE void filter_across(const struct columns *columns, int32_t width, size_t stride,
                                 const float *restrict blend, float *restrict row)
{
    const float *weight = columns->weights;
    for (int32_t x = 0; x < width; x++) {
        float *sums = row + (size_t)x * stride;
        memset(sums, 0, stride * sizeof *sums);
        for (int32_t tap = columns->taps[x].begin; tap < columns->taps[x].end; tap++) {
            const float *pixel = blend + (size_t)(tap - columns->begin) * stride;
            for (size_t channel = 0; channel < stride; channel++) {
                sums[channel] += *weight * pixel[channel];
            }
            weight++;
        }
    }
}

KERNEL_INLINE void finish_row(const struct render *render, const struct render_job *job, int32_t y,
                              const float *row)
{
    for (int32_t channel = 0; channel < render->channels; channel++) {
        for (int32_t x = 0; x < job->x.size; x++) {
            float value = row[x * job->pixel_stride + channel];
            finish_resampled(render, job, y * job->x.size + x, channel, value);
        }
    }
}

VECTORIZED static void resample_rows(const struct render render, const struct render_job job,
                                     const struct columns *columns, float *blend, float *row)
{
    for (int32_t y = 0; y < job.y.size; y++) {
        blend_rows(&render, &job, columns, y, blend);
        if (job.pixel_stride == 4) {
            filter_across(columns, job.x.size, 4, blend, row);
        } else {
            filter_across(columns, job.x.size, (size_t)job.pixel_stride, blend, row);
        }
        finish_row(&render, &job, y, row);
    }
}

bool host_resample(const struct render *render, const struct render_job *job, struct error *error)
{
    struct columns columns = {0};
    float *rows = NULL;
    if (columns_create(&columns, &job->x, error)) {
        size_t stride = (size_t)job->pixel_stride;
        size_t blend_size = (size_t)(columns.end - columns.begin) * stride;
        rows = allocate(blend_size + (size_t)job->x.size * stride, sizeof *rows, error);
        if (rows) {
            resample_rows(*render, *job, &columns, rows, rows + blend_size);
        }
    }
    bool done = rows != NULL;
    free(rows);
    free(columns.weights);
    free(columns.taps);
    return done;
}
