/*
 * How a GPU resizes RGB bytes bilinearly. A block makes one patch of the output. It brings the
 * source into shared memory a piece at a time, straight from the planes if it is a JPEG, and each
 * thread filters that for its own column: across, and then down as the rows go by.
 */
#pragma once

#include "kernels/jpeg_planes.h"
#include "kernels/render.h"

enum {
    PIECE_PIXELS = 8192,
    ROWS_AT_ONCE = 2, /* they share the work of weighing a tap */
    /* After each row of a piece, so that threads one above another use different banks. */
    PIECE_GAP = 4,
    PIECE_WIDTH_MAX = PIECE_PIXELS / ROWS_AT_ONCE - 8,
};

struct patch_row {
    alignas(16) float centre;
    float normaliser; /* 0 for padding */
    int32_t last;     /* of its taps, among the source's rows */
    int32_t element;  /* its first, in the output */
};

/* What the threads share. */
struct patch {
    alignas(16) uint32_t pixels[PIECE_PIXELS];
    struct patch_row rows[PATCH_HEIGHT + 2]; /* as their taps come; the spare ones never end */
    struct affine affine[3];
    struct render_job job;
    struct jpeg_planes planes;
    struct box source; /* what the patch reads */
};

/*
 * What one thread keeps. Only two rows of the output need a sum at a time: when one ends, the row
 * after the next has no more than two of its taps behind it, whether the image shrinks or grows.
 */
struct patch_column {
    int32_t x;
    struct taps across;
    float normaliser;
    float slope_down;
    struct colour crossing[ROWS_AT_ONCE]; /* source rows, as far as they are filtered */
    struct colour previous;               /* the last that was finished */
    int32_t open;                         /* the first row of the patch that has not ended */
    struct colour sums[2];
};

/* ---- Preparing ---- */

KERNEL_INLINE struct box patch_source(const struct render_job *job, int32_t left, int32_t top)
{
    const struct reach across = axis_outputs_reach(&job->x, left, PATCH_WIDTH);
    const struct reach down = axis_outputs_reach(&job->y, top, PATCH_HEIGHT);
    struct box source;
    source.x = (job->x.start + across.begin) & ~7;
    source.y = job->y.start + down.begin;
    source.width = (job->x.start + across.end - source.x + 7) & ~7;
    source.height = down.end - down.begin;
    return source;
}

KERNEL_INLINE struct patch_row patch_row_at(const struct render *render,
                                            const struct render_job *job, struct box source,
                                            int32_t y)
{
    const struct taps down = axis_taps(&job->y, y);
    struct patch_row row;
    row.centre = down.centre;
    row.normaliser = taps_normaliser(INTERPOLATE_BILINEAR, &down);
    row.last = lesser(down.end, source.y + source.height - job->y.start) - 1;
    row.element = target_index(render, job, y * job->x.size, 0);
    return row;
}

/* Given its job, makes the patch the one with that corner. Every thread has a part in this. */
KERNEL_INLINE void patch_prepare(struct patch *patch, const struct render *render, int32_t left,
                                 int32_t top, int32_t thread)
{
    const struct render_job *job = &patch->job;
    int32_t count = lesser(job->y.size - top, PATCH_HEIGHT);
    if (thread < count + 2) {
        const struct box source = patch_source(job, left, top);
        const struct patch_row spare = {0, 0, INT32_MAX, 0};
        int32_t y = top + (job->y.step > 0 ? thread : count - 1 - thread);
        patch->rows[thread] = thread < count ? patch_row_at(render, job, source, y) : spare;
        if (thread == 0) {
            patch->source = source;
        }
    }
    if (thread < 3) {
        const struct affine identity = {0, 1, 0, 1};
        patch->affine[thread] = render->affine ? render->affine[thread] : identity;
    }
    if (thread == PATCH_WIDTH - 1 && job->jpeg) {
        patch->planes = jpeg_planes_of(job->jpeg);
    }
}

KERNEL_INLINE struct patch_column patch_column_at(const struct patch *patch, int32_t x)
{
    struct patch_column column;
    memset(&column, 0, sizeof column);
    column.x = x;
    column.across = axis_taps(&patch->job.x, x);
    column.normaliser = taps_normaliser(INTERPOLATE_BILINEAR, &column.across);
    column.slope_down = axis_taps(&patch->job.y, 0).slope;
    return column;
}

/* ---- Pieces ---- */

/* As many whole rows as fit, or else a part of the fewest. */
KERNEL_INLINE struct box piece_first(struct box source)
{
    struct box piece = source;
    piece.width = lesser(source.width, PIECE_WIDTH_MAX);
    piece.height = lesser(source.height,
                          PIECE_PIXELS / ROWS_AT_ONCE / (piece.width + PIECE_GAP) * ROWS_AT_ONCE);
    return piece;
}

KERNEL_INLINE bool piece_ends_rows(struct box source, struct box piece)
{
    return piece.x + piece.width == source.x + source.width;
}

/* After the last comes one with no height. */
KERNEL_INLINE struct box piece_after(struct box source, struct box piece)
{
    bool ends_rows = piece_ends_rows(source, piece);
    piece.x = ends_rows ? source.x : piece.x + piece.width;
    piece.y += ends_rows ? piece.height : 0;
    piece.width = lesser(source.x + source.width - piece.x, PIECE_WIDTH_MAX);
    piece.height = lesser(source.y + source.height - piece.y, piece.height);
    return piece;
}

/* Past the crop's right side, its last pixel repeats. */
KERNEL_INLINE void load_eight_pixels(const struct render_job *job, int32_t x, int32_t y,
                                     uint32_t pixels[8])
{
    UNROLL
    for (int32_t index = 0; index < 8; index++) {
        int32_t column = lesser(x + index, job->x.start + job->x.length - 1);
        const uint8_t *bytes = job->source + y * job->row_stride + column * job->pixel_stride;
        pixels[index] = (uint32_t)(LOAD_CONSTANT(bytes) | LOAD_CONSTANT(bytes + 1) << 8 |
                                   LOAD_CONSTANT(bytes + 2) << 16);
    }
}

/* Loads every `stride`th group of eight pixels from `first` on, downward first, as planes lie. */
KERNEL_INLINE void patch_load(struct patch *patch, struct box piece, int32_t first, int32_t stride)
{
    /* A product in place of a division, and exact for so few pixels. */
    int32_t reciprocal = (int32_t)(0x1p20F / (float)piece.height) + 1;
    ROLLED
    for (int32_t index = first; index < piece.width / 8 * piece.height; index += stride) {
        int32_t group = index * reciprocal >> 20;
        int32_t row = index - group * piece.height;
        uint32_t pixels[8];
        if (patch->job.jpeg) {
            jpeg_eight_pixels(&patch->planes, piece.x + 8 * group, piece.y + row, pixels);
        } else {
            load_eight_pixels(&patch->job, piece.x + 8 * group, piece.y + row, pixels);
        }
        uint32_t *target = patch->pixels + row * (piece.width + PIECE_GAP) + 8 * group;
        store_four_words(target, pixels);
        store_four_words(target + 4, pixels + 4);
    }
}

/* ---- Filtering ---- */

KERNEL_INLINE float float_from_byte(uint32_t word, int32_t index)
{
#ifdef __CUDACC__
    /* A conversion runs at an eighth of this rate. The byte goes in the last bits of 2^23. */
    return __uint_as_float(__byte_perm(word, __float_as_uint(0x1p23F), 0x7650 + index)) - 0x1p23F;
#else
    return (float)byte_of(word, index);
#endif
}

KERNEL_INLINE void colour_add(struct colour *sum, struct colour colour, float weight)
{
    UNROLL
    for (int32_t channel = 0; channel < 3; channel++) {
        sum->channels[channel] += weight * colour.channels[channel];
    }
}

/* The taps must count from the piece's left. Rows past its last are read too, and never used. */
KERNEL_INLINE void filter_across(const uint32_t *row, int32_t pitch, const struct taps *taps,
                                 float position, struct colour sums[ROWS_AT_ONCE])
{
    ROLLED
    for (int32_t x = taps->begin; x < taps->end; x++) {
        float weight = tap_weight(taps, position++);
        UNROLL
        for (int32_t index = 0; index < ROWS_AT_ONCE; index++) {
            uint32_t word = row[index * pitch + x];
            const struct colour colour = {
                {float_from_byte(word, 0), float_from_byte(word, 1), float_from_byte(word, 2)}};
            colour_add(&sums[index], colour, weight);
        }
    }
}

KERNEL_INLINE void add_down(const struct patch *patch, struct patch_column *column, int32_t which,
                            struct colour colour, float position)
{
    const struct taps down = {0, 0, patch->rows[column->open + which].centre, column->slope_down};
    colour_add(&column->sums[which], colour, unit_clamp(tap_weight(&down, position)));
}

/* Takes the next source row, and writes the rows of the output that end with it. */
KERNEL_INLINE void filter_down(const struct patch *patch, const struct render *render,
                               const struct render_job *job, int32_t row, struct colour colour,
                               struct patch_column *column)
{
    const struct colour black = {{0, 0, 0}};
    add_down(patch, column, 0, colour, (float)row);
    add_down(patch, column, 1, colour, (float)row);
    while (patch->rows[column->open].last <= row) {
        const struct patch_row ended = patch->rows[column->open++];
        UNROLL
        for (int32_t channel = 0; channel < 3; channel++) {
            finish_resampled(render, job->target,
                             ended.element + target_index(render, job, column->x, channel), channel,
                             column->sums[0].channels[channel] *
                                 (ended.normaliser * column->normaliser));
        }
        column->sums[0] = column->sums[1];
        column->sums[1] = black;
        add_down(patch, column, 1, column->previous, (float)row - 1);
        add_down(patch, column, 1, colour, (float)row);
    }
    column->previous = colour;
}

KERNEL_INLINE void patch_filter(const struct patch *patch, const struct render *render,
                                struct box piece, struct patch_column *column)
{
    /* Copies, which the compiler knows that no store can change. */
    const struct render_job job = patch->job;
    const struct affine affine[3] = {patch->affine[0], patch->affine[1], patch->affine[2]};
    struct render copy = *render;
    copy.source_type = DTYPE_UINT8;
    copy.channels = 3;
    copy.affine = affine;
    bool ends_rows = piece_ends_rows(patch->source, piece);

    int32_t left = piece.x - job.x.start;
    int32_t pitch = piece.width + PIECE_GAP;
    struct taps across = column->across;
    across.begin = greater(across.begin - left, 0);
    across.end = lesser(across.end - left, piece.width);
    for (int32_t row = 0; column->x < job.x.size && row < piece.height; row += ROWS_AT_ONCE) {
        filter_across(patch->pixels + row * pitch, pitch, &across, (float)(left + across.begin),
                      column->crossing);
        if (!ends_rows) {
            return;
        }
        UNROLL
        for (int32_t index = 0; index < ROWS_AT_ONCE; index++) {
            if (row + index < piece.height) {
                filter_down(patch, &copy, &job, piece.y + row + index - job.y.start,
                            column->crossing[index], column);
            }
        }
        memset(column->crossing, 0, sizeof column->crossing);
    }
}
