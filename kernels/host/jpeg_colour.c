/* Converts a span of a row at a time, in plain loops that vectorise. */
#include "kernels/jpeg_colour.h"
#include "kernels/host/kernels.h"

enum {
    SPAN = 32, /* pixels; with a constant count, a loop needs no tail */
    EDGE = 8,  /* an area's side may lie so far past the picture's */
};

/* ---- Four pixels, anywhere ---- */

/* Sample (x, y) of a component, counted from the image's corner. */
KERNEL_INLINE const uint8_t *jpeg_sample(const struct jpeg_job *job, int32_t component, int32_t x,
                                         int32_t y)
{
    int32_t left = job->runs.x * JPEG_RUN_MCUS * 8 * (component ? 1 : job->picture.luma_across);
    int32_t top = job->runs.y * 8 * (component ? 1 : job->picture.luma_down);
    int32_t offset = (y - top) * jpeg_plane_pitch(job, component) + x - left;
    return job->planes + jpeg_plane_offset(job, component) + offset;
}

KERNEL_INLINE void jpeg_load_four(const uint8_t *samples, int32_t values[4])
{
    uint32_t word = *(const uint32_t *)samples;
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        values[index] = (int32_t)((word >> (8 * index)) & 255);
    }
}

struct chroma_rows {
    const uint8_t *own;
    const uint8_t *near; /* the same, unless the height is halved */
};

/* Where the chroma of pixel (x, y) is. */
KERNEL_INLINE struct chroma_rows jpeg_chroma_rows(const struct jpeg_job *job, int32_t component,
                                                  int32_t x, int32_t y)
{
    const struct picture *picture = &job->picture;
    bool half_height = picture->luma_down == 2;
    int32_t own_row = half_height ? y / 2 : y;
    int32_t last_row = ((int32_t)picture->height - 1) / 2;
    int32_t near_row = half_height ? chroma_near_row(y, last_row) : y;
    int32_t column = picture->luma_across == 2 ? x / 2 : x;

    struct chroma_rows rows;
    rows.own = jpeg_sample(job, component, column, own_row);
    rows.near = jpeg_sample(job, component, column, near_row);
    return rows;
}

KERNEL_INLINE int32_t chroma_column(struct chroma_rows rows, int32_t offset)
{
    return chroma_down(rows.own[offset], rows.near[offset]);
}

KERNEL_INLINE void jpeg_chroma(const struct jpeg_job *job, int32_t component, int32_t x, int32_t y,
                               int32_t chroma[4])
{
    const struct picture *picture = &job->picture;
    bool half_width = picture->luma_across == 2;
    bool half_height = picture->luma_down == 2;
    if (!half_width && !half_height) {
        jpeg_load_four(jpeg_sample(job, component, x, y), chroma);
        return;
    }
    const struct chroma_rows rows = jpeg_chroma_rows(job, component, x, y);
    if (!half_width) {
        UNROLL
        for (int32_t index = 0; index < 4; index++) {
            chroma[index] = chroma_at_full_width(chroma_column(rows, index), y);
        }
        return;
    }

    /* The two columns under these pixels and one on each side. */
    int32_t first = x / 2;
    int32_t last = ((int32_t)picture->width - 1) / 2;
    int32_t columns[4];
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        columns[index] = chroma_column(rows, within(first + index - 1, 0, last) - first);
    }
    chroma[0] = chroma_at_half_width(columns[1], columns[0], half_height, false);
    chroma[1] = chroma_at_half_width(columns[1], columns[2], half_height, true);
    chroma[2] = chroma_at_half_width(columns[2], columns[1], half_height, false);
    chroma[3] = chroma_at_half_width(columns[2], columns[3], half_height, true);
}

/* The four pixels from (x, y) of the job's area. `x` is a multiple of 4. */
KERNEL_INLINE void jpeg_four_pixels(const struct jpeg_job *job, int32_t x, int32_t y,
                                    uint32_t pixels[4])
{
    int32_t luma[4];
    int32_t blue[4] = {128, 128, 128, 128};
    int32_t red[4] = {128, 128, 128, 128};
    x += job->area.x;
    y += job->area.y;
    jpeg_load_four(jpeg_sample(job, 0, x, y), luma);
    if (job->picture.components == 3) {
        jpeg_chroma(job, 1, x, y, blue);
        jpeg_chroma(job, 2, x, y, red);
    }
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        pixels[index] = jpeg_pixel(luma[index], blue[index], red[index]);
    }
}

/* ---- Spans ---- */

/* The span must not touch the picture's sides. Returns `room` if it has used it. */
KERNEL_INLINE const uint8_t *chroma_span(const struct jpeg_job *job, struct chroma_rows rows,
                                         int32_t y, uint8_t *restrict room)
{
    bool half_height = job->picture.luma_down == 2;
    if (job->picture.luma_across == 2) {
        for (int32_t index = 0; index < SPAN / 2; index++) {
            int32_t own = chroma_column(rows, index);
            int32_t left = chroma_column(rows, index - 1);
            int32_t right = chroma_column(rows, index + 1);
            room[2 * index] = (uint8_t)chroma_at_half_width(own, left, half_height, false);
            room[2 * index + 1] = (uint8_t)chroma_at_half_width(own, right, half_height, true);
        }
        return room;
    }
    for (int32_t index = 0; half_height && index < SPAN; index++) {
        room[index] = (uint8_t)chroma_at_full_width(chroma_column(rows, index), y);
    }
    return half_height ? room : rows.own;
}

KERNEL_INLINE struct chroma_rows rows_from(const struct jpeg_job *job, struct chroma_rows rows,
                                           int32_t x)
{
    int32_t column = x >> (job->picture.luma_across - 1);
    return (struct chroma_rows){rows.own + column, rows.near + column};
}

/*
 * Pixels `begin` to `end` of a row of the area: a span or more. The last overlaps the one before.
 */
KERNEL_INLINE void convert_spans(const struct jpeg_job *job, int32_t begin, int32_t end, int32_t y,
                                 uint32_t *restrict pixels)
{
    y += job->area.y;
    const uint8_t *luma = jpeg_sample(job, 0, job->area.x, y);
    if (job->picture.components == 1) {
        for (int32_t x = begin; x < end; x++) {
            pixels[x] = jpeg_pixel(luma[x], 128, 128);
        }
        return;
    }
    const struct chroma_rows blues = jpeg_chroma_rows(job, 1, job->area.x, y);
    const struct chroma_rows reds = jpeg_chroma_rows(job, 2, job->area.x, y);
    for (int32_t next = begin; next < end; next += SPAN) {
        int32_t x = lesser(next, end - SPAN);
        uint8_t room[2][SPAN];
        const uint8_t *blue = chroma_span(job, rows_from(job, blues, x), y, room[0]);
        const uint8_t *red = chroma_span(job, rows_from(job, reds, x), y, room[1]);
        for (ptrdiff_t index = 0; index < SPAN; index++) {
            pixels[x + index] = jpeg_pixel(luma[x + index], blue[index], red[index]);
        }
    }
}

KERNEL_INLINE void convert_fours(const struct jpeg_job *job, int32_t begin, int32_t end, int32_t y,
                                 uint32_t *pixels)
{
    for (int32_t x = begin; x < end; x += 4) {
        jpeg_four_pixels(job, x, y, pixels + x);
    }
}

/* It works on a copy of the job, which the compiler knows that its stores cannot change. */
VECTORIZED static void convert_area(const struct jpeg_job job)
{
    /* At the picture's sides, halved chroma has no neighbour. */
    bool half_width = job.picture.luma_across == 2;
    int32_t width = job.area.width;
    int32_t begin = half_width && job.area.x == 0 ? EDGE : 0;
    int32_t end = width - (half_width && job.area.x + width >= (int32_t)job.picture.width) * EDGE;
    if (end - begin < SPAN) {
        begin = end = width;
    }
    for (int32_t y = 0; y < job.area.height; y++) {
        uint32_t *pixels = job.pixels + (ptrdiff_t)y * width;
        convert_fours(&job, 0, begin, y, pixels);
        convert_spans(&job, begin, end, y, pixels);
        convert_fours(&job, end, width, y, pixels);
    }
}

void host_jpeg_colour(const struct jpeg_job *job)
{
    convert_area(*job);
}
