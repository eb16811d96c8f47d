/*
 * The filter is separable. For each output row, source rows are first blended into one, which is
 * contiguous work that vectorises, and that row is then filtered across, a pixel to a vector.
 */
#include "base/memory.h"
#include "kernels/host/kernels.h"
#include "kernels/render.h"

#include <stdlib.h>

enum {
    LANES = 4,
    ROWS_AT_ONCE = 4,
};

typedef float pixel_vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4)));

/* The taps across, which all rows share. */
struct columns {
    int32_t begin; /* the source pixels that any column reads */
    int32_t end;
    int32_t most; /* taps of any column */

    int32_t *firsts; /* where each column's taps begin in a blended row */
    int32_t *counts;
    float *weights; /* normalised; `most` for each column, the spare ones zero */
};

/* ---- Taps ---- */

static void measure_columns(struct columns *columns, const struct axis *axis)
{
    columns->begin = axis->length;
    for (int32_t x = axis->visible_begin; x < axis->visible_end; x++) {
        const struct taps taps = axis_taps(axis, x);
        columns->begin = lesser(columns->begin, taps.begin);
        columns->end = greater(columns->end, taps.end);
        columns->most = greater(columns->most, taps.end - taps.begin);
    }
    columns->begin = lesser(columns->begin, columns->end);
}

static bool columns_create(struct columns *columns, const struct render_job *job,
                           struct error *error)
{
    const struct axis *axis = &job->x;
    size_t size = (size_t)axis->size;
    measure_columns(columns, axis);
    columns->firsts = allocate(size, sizeof *columns->firsts, error);
    columns->counts = allocate(size, sizeof *columns->counts, error);
    columns->weights = allocate(size * (size_t)columns->most, sizeof *columns->weights, error);
    if (!columns->firsts || !columns->counts || !columns->weights) {
        return false;
    }
    for (int32_t x = axis->visible_begin; x < axis->visible_end; x++) {
        const struct taps taps = axis_taps(axis, x);
        float *weight = columns->weights + (ptrdiff_t)x * columns->most;
        float scale = taps_normaliser(axis->interpolation, &taps);
        for (int32_t tap = taps.begin; tap < taps.end; tap++) {
            *weight++ = tap_weight_by(axis->interpolation, &taps, (float)tap) * scale;
        }
        columns->firsts[x] = (taps.begin - columns->begin) * job->pixel_stride;
        columns->counts[x] = taps.end - taps.begin;
    }
    return true;
}

/* ---- Down ---- */

/* Adds `rows` rows to the blend, or begins it with them. */
KERNEL_INLINE void add_rows(enum dtype type, const uint8_t *restrict source, int32_t row_stride,
                            const float *restrict weights, int32_t rows, bool is_first,
                            float *restrict blend, int32_t count)
{
    for (int32_t index = 0; index < count; index++) {
        float sum = weights[0] * load_float(type, source, index);
        sum = is_first ? sum : blend[index] + sum;
        for (int32_t row = 1; row < rows; row++) {
            sum += weights[row] * load_float(type, source, row * row_stride + index);
        }
        blend[index] = sum;
    }
}

/* With a constant for `rows`, the sum stays in a register. */
VECTORIZED static void add_byte_rows(const uint8_t *source, int32_t row_stride,
                                     const float *weights, int32_t rows, bool is_first,
                                     float *blend, int32_t count)
{
    if (!is_first) {
        add_rows(DTYPE_UINT8, source, row_stride, weights, 1, false, blend, count);
    } else if (rows == 1) {
        add_rows(DTYPE_UINT8, source, row_stride, weights, 1, true, blend, count);
    } else if (rows == 2) {
        add_rows(DTYPE_UINT8, source, row_stride, weights, 2, true, blend, count);
    } else if (rows == 3) {
        add_rows(DTYPE_UINT8, source, row_stride, weights, 3, true, blend, count);
    } else {
        add_rows(DTYPE_UINT8, source, row_stride, weights, ROWS_AT_ONCE, true, blend, count);
    }
}

VECTORIZED static void add_any_row(enum dtype type, const uint8_t *source, float weight,
                                   bool is_first, float *blend, int32_t count)
{
    if (type == DTYPE_FLOAT32) {
        add_rows(DTYPE_FLOAT32, source, 0, &weight, 1, is_first, blend, count);
    } else {
        add_rows(type, source, 0, &weight, 1, is_first, blend, count);
    }
}

static void blend_rows(enum dtype type, const struct render_job *job, const struct columns *columns,
                       int32_t y, float *blend)
{
    int32_t count = (columns->end - columns->begin) * job->pixel_stride;
    const struct taps down = axis_taps(&job->y, y);
    if (down.begin >= down.end) {
        memset(blend, 0, (size_t)count * sizeof *blend);
    }
    float scale = taps_normaliser(job->y.interpolation, &down);
    for (int32_t tap = down.begin, rows = 0; tap < down.end; tap += rows) {
        bool is_first = tap == down.begin;
        rows = is_first && type == DTYPE_UINT8 ? lesser(down.end - tap, ROWS_AT_ONCE) : 1;
        float weights[ROWS_AT_ONCE] = {0};
        for (int32_t row = 0; row < rows; row++) {
            weights[row] = tap_weight_by(job->y.interpolation, &down, (float)(tap + row)) * scale;
        }
        int32_t first = (job->y.start + tap) * job->row_stride +
                        (job->x.start + columns->begin) * job->pixel_stride;
        const uint8_t *source = job->source + (size_t)first * dtypes[type].size;
        if (type == DTYPE_UINT8) {
            add_byte_rows(source, job->row_stride, weights, rows, is_first, blend, count);
        } else {
            add_any_row(type, source, weights[0], is_first, blend, count);
        }
    }
}

/* ---- Across ---- */

/* Every column takes as many taps, so no branch depends on it. */
KERNEL_INLINE void filter_vectors(const struct columns columns, ptrdiff_t taps, ptrdiff_t width,
                                  ptrdiff_t stride, const float *restrict blend,
                                  float *restrict row)
{
    for (ptrdiff_t x = 0; x < width; x++) {
        const float *weights = columns.weights + x * taps;
        const float *pixels = blend + columns.firsts[x];
        pixel_vector sum = weights[0] * *(const pixel_vector *)pixels;
        for (ptrdiff_t tap = 1; tap < taps; tap++) {
            sum += weights[tap] * *(const pixel_vector *)(pixels + tap * stride);
        }
        *(pixel_vector *)(row + x * LANES) = sum;
    }
}

VECTORIZED static void filter_pixels(const struct columns *columns, int32_t width, int32_t stride,
                                     const float *blend, float *row)
{
    switch (columns->most) {
    case 2:
        filter_vectors(*columns, 2, width, stride, blend, row);
        break;
    case 3:
        filter_vectors(*columns, 3, width, stride, blend, row);
        break;
    case 4:
        filter_vectors(*columns, 4, width, stride, blend, row);
        break;
    default:
        filter_vectors(*columns, columns->most, width, stride, blend, row);
        break;
    }
}

/* For many channels, and for floats: a spare tap's zero would spread a NaN. */
VECTORIZED static void filter_elements(const struct columns *columns, int32_t width, int32_t stride,
                                       const float *restrict blend, float *restrict row)
{
    memset(row, 0, (size_t)width * (size_t)stride * sizeof *row);
    for (ptrdiff_t x = 0; x < width; x++) {
        for (ptrdiff_t tap = 0; tap < columns->counts[x]; tap++) {
            float weight = columns->weights[x * columns->most + tap];
            const float *pixel = blend + columns->firsts[x] + tap * stride;
            for (ptrdiff_t channel = 0; channel < stride; channel++) {
                row[x * stride + channel] += weight * pixel[channel];
            }
        }
    }
}

/* ---- Out ---- */

/* With constants for the types and the layout, the choices among them fold away. */
KERNEL_INLINE void finish_colour_as(enum dtype type, bool channels_first,
                                    const struct affine affine[3], int32_t width,
                                    const float *restrict row, uint8_t *restrict red,
                                    uint8_t *restrict green, uint8_t *restrict blue)
{
    const struct render render = {.source_type = DTYPE_UINT8, .affine = affine};
    uint8_t *const planes[3] = {red, green, blue};
    for (int32_t x = 0; x < width; x++) {
        UNROLL
        for (int32_t channel = 0; channel < 3; channel++) {
            float value = round_resampled(&render, row[x * LANES + channel]);
            store_float(type, channels_first ? planes[channel] : red,
                        channels_first ? x : 3 * x + channel,
                        apply_affine(&render, channel, value));
        }
    }
}

KERNEL_INLINE void finish_colour_in(enum dtype type, const struct render *render,
                                    const struct render_job *job, int32_t y, const float *row)
{
    struct affine affine[3];
    uint8_t *targets[3];
    for (int32_t channel = 0; channel < 3; channel++) {
        size_t index = (size_t)target_index(render, job, y * job->x.size, channel);
        targets[channel] = job->target + index * dtypes[type].size;
        affine[channel] =
            render->affine ? render->affine[channel] : (struct affine){.narrow_scale = 1};
    }
    if (render->channels_first) {
        finish_colour_as(type, true, affine, job->x.size, row, targets[0], targets[1], targets[2]);
    } else {
        finish_colour_as(type, false, affine, job->x.size, row, targets[0], NULL, NULL);
    }
}

/* For RGB bytes. False if the target's type is not a usual one. */
VECTORIZED static bool finish_colour(const struct render *render, const struct render_job *job,
                                     int32_t y, const float *row)
{
    switch (render->target_type) {
    case DTYPE_UINT8:
        finish_colour_in(DTYPE_UINT8, render, job, y, row);
        return true;
    case DTYPE_FLOAT16:
        finish_colour_in(DTYPE_FLOAT16, render, job, y, row);
        return true;
    case DTYPE_BFLOAT16:
        finish_colour_in(DTYPE_BFLOAT16, render, job, y, row);
        return true;
    case DTYPE_FLOAT32:
        finish_colour_in(DTYPE_FLOAT32, render, job, y, row);
        return true;
    default:
        return false;
    }
}

VECTORIZED static void finish_elements(const struct render render, const struct render_job job,
                                       int32_t y, const float *row, int32_t stride)
{
    for (int32_t channel = 0; channel < render.channels; channel++) {
        for (int32_t x = 0; x < job.x.size; x++) {
            finish_resampled(&render, job.target,
                             target_index(&render, &job, y * job.x.size + x, channel), channel,
                             row[x * stride + channel]);
        }
    }
}

/* ---- An image ---- */

static void resample_rows(const struct render *render, const struct render_job *job,
                          const struct columns *columns, float *blend, float *row)
{
    bool in_vectors =
        is_integer(render->source_type) && job->pixel_stride <= LANES && columns->most;
    bool is_colour = in_vectors && render->source_type == DTYPE_UINT8 && render->channels == 3;
    for (int32_t y = 0; y < job->y.size; y++) {
        blend_rows(render->source_type, job, columns, y, blend);
        (in_vectors ? filter_pixels : filter_elements)(columns, job->x.size, job->pixel_stride,
                                                       blend, row);
        const int32_t stride = in_vectors ? LANES : job->pixel_stride;
        for (int32_t index = 0;
             render->interpolation == INTERPOLATE_BICUBIC && index < job->x.size * stride;
             index++) {
            row[index] = keep_in_range(render->source_type, row[index]);
        }
        if (!is_colour || !finish_colour(render, job, y, row)) {
            finish_elements(*render, *job, y, row, stride);
        }
    }
}

bool host_resample(const struct render *render, const struct render_job *job, struct error *error)
{
    struct columns columns = {0};
    float *rows = NULL;
    if (columns_create(&columns, job, error)) {
        /* Spare taps and lanes read past the blend's end. */
        size_t stride = (size_t)greater(job->pixel_stride, LANES);
        size_t blend_size = (size_t)(columns.end - columns.begin + columns.most) * stride;
        rows = allocate(blend_size + (size_t)job->x.size * stride, sizeof *rows, error);
        if (rows) {
            resample_rows(render, job, &columns, rows, rows + blend_size);
        }
    }
    bool done = rows != NULL;
    free(rows);
    free(columns.weights);
    free(columns.counts);
    free(columns.firsts);
    return done;
}
