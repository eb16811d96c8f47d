/*
 * JPEG files from libjpeg's encoder, and the way from a file through the codec and the kernels.
 * Every buffer is on the heap and of its exact size, so that the sanitizer sees any overrun.
 */
#pragma once

#include "daemon/codecs/codec.h"
#include "daemon/codecs/images/jpeg_indexer.h"
#include "kernels/host/kernels.h"
#include "kernels/jpeg_colour.h"
#include "tests/simulated_cuda/jpeg.h"

#include "tests/simulated_cuda/jpeg_index.h"
#include "tests/unit/testing.h"

#include <stdio.h>

#include <jpeglib.h>

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

/* What the kernels take. */
static const struct picture samplings[] = {
    {.components = 1, .luma_across = 1, .luma_down = 1},
    {.components = 3, .luma_across = 1, .luma_down = 1},
    {.components = 3, .luma_across = 2, .luma_down = 1},
    {.components = 3, .luma_across = 1, .luma_down = 2},
    {.components = 3, .luma_across = 2, .luma_down = 2},
};

enum coding {
    CODING_BASELINE,
    CODING_OPTIMIZED,
    CODING_PROGRESSIVE,
    CODING_ARITHMETIC,
    CODING_RESTARTED,
    CODING_RESTARTED_BY_RUNS,
    CODING_RESTARTED_BY_ROWS,
    CODING_COUNT,
};

static struct ledger ledger = {.name = "host", .option = "--host-memory", .budget = 8 * MIB};
static struct payload payload;

/* Fails the test if the codec has kept memory, whether or not it succeeded. */
static inline int tear_down(void **state)
{
    buffer_destroy(&payload.buffer);
    return ledger.used != 0;
}

static inline struct buffer copy_of(const uint8_t *bytes, uint64_t size)
{
    struct buffer copy;
    assert_succeeds(buffer_create(&copy, &ledger, size, &error));
    memcpy(copy.data, bytes, size);
    return copy;
}

static inline struct picture random_picture(int32_t least_side, int32_t most_side)
{
    struct picture picture = samplings[draw(0, COUNT_OF(samplings) - 1)];
    picture.width = (uint32_t)draw(least_side, most_side);
    picture.height = (uint32_t)draw(least_side, most_side);
    return picture;
}

static inline struct box random_box(const struct picture *picture)
{
    struct box box;
    box.x = draw(0, (int32_t)picture->width - 1);
    box.y = draw(0, (int32_t)picture->height - 1);
    box.width = draw(1, (int32_t)picture->width - box.x);
    box.height = draw(1, (int32_t)picture->height - box.y);
    return box;
}

static inline struct box whole_box(const struct picture *picture)
{
    return (struct box){0, 0, (int32_t)picture->width, (int32_t)picture->height};
}

/* Slopes that wrap around into hard edges, under noise. */
static inline void write_rows(struct jpeg_compress_struct *encoder)
{
    int32_t components = encoder->input_components;
    int32_t row_bytes = (int32_t)encoder->image_width * components;
    int32_t noise = 1 << draw(0, 6);
    JSAMPARRAY rows =
        encoder->mem->alloc_sarray((j_common_ptr)encoder, JPOOL_IMAGE, (JDIMENSION)row_bytes, 1);
    for (int32_t y = 0; y < (int32_t)encoder->image_height; y++) {
        for (int32_t index = 0; index < row_bytes; index++) {
            int32_t channel = index % components;
            int32_t slope = index / components * (2 + 3 * channel) + y * (7 - 5 * channel);
            rows[0][index] = (uint8_t)(slope + draw(0, noise));
        }
        jpeg_write_scanlines(encoder, rows, 1);
    }
}

/* Puts a new file in the payload. */
static inline void encode(struct picture picture, enum coding coding, int quality)
{
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&(struct jpeg_error_mgr){0})};
    unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &bytes, &size);
    encoder.image_width = picture.width;
    encoder.image_height = picture.height;
    encoder.input_components = picture.components;
    encoder.in_color_space = picture.components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, quality, TRUE);
    encoder.comp_info[0].h_samp_factor = picture.luma_across;
    encoder.comp_info[0].v_samp_factor = picture.luma_down;
    encoder.optimize_coding = coding == CODING_OPTIMIZED;
    encoder.arith_code = coding == CODING_ARITHMETIC;
    if (coding == CODING_RESTARTED || coding == CODING_RESTARTED_BY_RUNS) {
        encoder.restart_interval = coding == CODING_RESTARTED ? 3 : JPEG_RUN_MCUS;
    }
    encoder.restart_in_rows = coding == CODING_RESTARTED_BY_ROWS ? draw(1, 3) : 0;
    if (coding == CODING_PROGRESSIVE) {
        jpeg_simple_progression(&encoder);
    }
    jpeg_start_compress(&encoder, TRUE);
    write_rows(&encoder);
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);

    buffer_destroy(&payload.buffer);
    payload.buffer = copy_of(bytes, size);
    free(bytes);
}

/* Indexing leaves spare bytes at the end, which would hide an overrun. */
static inline void trim_payload(void)
{
    struct buffer exact = copy_of(payload.buffer.data, payload.buffer.size);
    buffer_replace(&payload.buffer, &exact);
}

/* How often the GPU's way of indexing has been tried, and has come to an end. */
static int span_attempts;
static int span_successes;

/* It may give up on any file. If it does not, it must have written what the CPU does. */
static inline void assert_indexers_agree(void)
{
    const struct buffer *file = &payload.buffer;
    struct jpeg_layout layout;
    struct buffer by_spans;
    if (!jpeg_library_layout(file, &layout, &error) || layout.kind != JPEG_PLAIN ||
        layout.restart_runs || jpeg_indexed_size(file, &layout) > MIB) {
        return;
    }
    assert_succeeds(buffer_create(&by_spans, &ledger, jpeg_indexed_size(file, &layout), &error));
    struct index_job job = {by_spans.data, layout.picture,
                            8 * jpeg_lay_out(file, &layout, by_spans.data), false};
    simulate_jpeg_index(&job);
    span_attempts++;
    span_successes += job.is_done;
    if (job.is_done) {
        struct buffer in_order;
        assert_true(jpeg_index(file, &layout, &in_order));
        assert_memory_equal(by_spans.data, in_order.data, in_order.size);
        buffer_destroy(&in_order);
    }
    buffer_destroy(&by_spans);
}

static inline bool run_codec(void)
{
    assert_indexers_agree();
    bool is_cached = codec_image(&(struct encoding){0}, &payload, &error);
    if (is_cached && payload.picture.form == PICTURE_INDEXED_JPEG) {
        trim_payload();
    }
    return is_cached;
}

static inline void decode_as_gpu(const struct jpeg_job *job)
{
    simulate_jpeg_blocks(job);
    simulate_jpeg_colour(job);
}

static inline void decode_as_host(const struct jpeg_job *job)
{
    host_jpeg_blocks(job);
    host_jpeg_colour(job);
}

/* As from pinned memory, with nothing but the words under the crop. */
static inline void decode_trimmed(const struct jpeg_job *whole)
{
    struct jpeg_job job = *whole;
    jpeg_job_trim(&job);
    struct buffer words = copy_of((const uint8_t *)job.words, job.word_count * sizeof *job.words);
    job.words = (const uint32_t *)words.data;
    decode_as_gpu(&job);
    buffer_destroy(&words);
}

typedef void job_decoder(const struct jpeg_job *job);

/* Decodes part of the payload's indexed form. The caller frees the job's pixels. */
static inline struct jpeg_job decode_box(job_decoder *decode, struct box box)
{
    struct jpeg_job job = {.picture = payload.picture};
    jpeg_job_cover(&job, box);
    jpeg_job_locate(&job, payload.buffer.data, payload.buffer.size);
    job.planes = allocate((size_t)jpeg_plane_offset(&job, job.picture.components), 1, &error);
    job.pixels = allocate((size_t)job.area.width * (size_t)job.area.height, 4, &error);
    assert_succeeds(job.planes && job.pixels);
    decode(&job);
    free(job.planes);
    job.planes = NULL;
    return job;
}
