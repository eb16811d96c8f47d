/* The codec and the kernels together give libjpeg's pixels, bit for bit. */
#include "tests/unit/jpeg_fixture.h"

enum {
    SIDE_MAX = 200
};

static uint8_t reference[SIDE_MAX][SIDE_MAX][3];

static void decode_reference(void)
{
    struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&(struct jpeg_error_mgr){0})};
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, payload.buffer.data, payload.buffer.size);
    jpeg_read_header(&decoder, TRUE);
    decoder.out_color_space = JCS_RGB;
    jpeg_start_decompress(&decoder);
    while (decoder.output_scanline < decoder.output_height) {
        jpeg_read_scanlines(&decoder, &(JSAMPROW){(uint8_t *)reference[decoder.output_scanline]},
                            1);
    }
    jpeg_destroy_decompress(&decoder);
}

static void assert_decoder_matches(job_decoder *decode, struct box box)
{
    const struct picture *picture = &payload.picture;
    const struct jpeg_job job = decode_box(decode, box);
    for (int32_t y = box.y; y < box.y + box.height; y++) {
        for (int32_t x = box.x; x < box.x + box.width; x++) {
            const uint32_t *pixel = &job.pixels[(y - job.area.y) * job.area.width + x - job.area.x];
            if (memcmp(pixel, reference[y][x], 3) != 0) {
                fail_msg("pixel (%d, %d) differs, in %u x %u with %d components sampled %dx%d", x,
                         y, picture->width, picture->height, picture->components,
                         picture->luma_across, picture->luma_down);
            }
        }
    }
    free(job.pixels);
}

static void assert_box_matches(struct box box)
{
    assert_decoder_matches(decode_as_host, box);
    assert_decoder_matches(decode_as_gpu, box);
    assert_decoder_matches(decode_trimmed, box);
}

static void assert_crops_match(int count)
{
    assert_box_matches(whole_box(&payload.picture));
    while (count--) {
        assert_box_matches(random_box(&payload.picture));
    }
}

/* Unlike the codec, this indexes a file even if its pixels would be smaller. */
static void encode_and_index(struct picture picture, enum coding coding)
{
    struct jpeg_layout layout;
    struct buffer indexed;
    encode(picture, coding, draw(5, 100));
    decode_reference();
    assert_succeeds(jpeg_library_layout(&payload.buffer, &layout, &error));
    assert_int_equal(layout.kind, JPEG_PLAIN);
    assert_true(jpeg_index(&payload.buffer, &layout, &indexed));
    buffer_replace(&payload.buffer, &indexed);
    trim_payload();
    payload.picture = layout.picture;
}

static void assert_cached_as(enum picture_form form, struct picture picture, enum coding coding)
{
    encode(picture, coding, 75);
    decode_reference();
    assert_succeeds(run_codec());
    assert_int_equal(payload.picture.form, form);
    assert_int_equal(payload.picture.width, picture.width);
    assert_int_equal(payload.picture.height, picture.height);
    if (form == PICTURE_INDEXED_JPEG) {
        assert_crops_match(2);
        return;
    }
    size_t row_bytes = (size_t)3 * picture.width;
    assert_int_equal(payload.buffer.size, row_bytes * picture.height);
    for (size_t y = 0; y < picture.height; y++) {
        assert_memory_equal(payload.buffer.data + y * row_bytes, reference[y], row_bytes);
    }
}

static void any_crop_equals_that_part_of_a_full_decode(void **state)
{
    for (int round = 0; round < 120; round++) {
        encode_and_index(random_picture(JPEG_WIDTH_MIN, SIDE_MAX),
                         round % 2 ? CODING_BASELINE : CODING_OPTIMIZED);
        assert_crops_match(8);
    }
}

static void every_way_of_ending_within_an_mcu_decodes(void **state)
{
    for (size_t index = 0; index < COUNT_OF(samplings); index++) {
        struct picture picture = samplings[index];
        for (picture.width = JPEG_WIDTH_MIN; picture.width < JPEG_WIDTH_MIN + 16; picture.width++) {
            for (picture.height = 1; picture.height <= 18; picture.height++) {
                encode_and_index(picture, CODING_BASELINE);
                assert_crops_match(0);
            }
        }
    }
}

/* Its chroma comes partly from runs that the crop itself does not touch. */
static void a_single_pixel_decodes_at_the_corners_of_runs(void **state)
{
    const int32_t places[] = {0, 7, 8, 15, 16, 31, 32, 63, 64};
    for (size_t index = 0; index < COUNT_OF(samplings); index++) {
        struct picture picture = samplings[index];
        picture.width = 65;
        picture.height = 65;
        encode_and_index(picture, CODING_BASELINE);
        for (size_t across = 0; across < COUNT_OF(places); across++) {
            for (size_t down = 0; down < COUNT_OF(places); down++) {
                assert_box_matches((struct box){places[across], places[down], 1, 1});
            }
        }
    }
}

static void spans_that_are_walked_at_once_find_the_same_index(void **state)
{
    span_attempts = 0;
    span_successes = 0;
    for (int round = 0; round < 100; round++) {
        encode(random_picture(JPEG_WIDTH_MIN, round < 90 ? SIDE_MAX : 600),
               round % 2 ? CODING_BASELINE : CODING_OPTIMIZED, draw(5, 95));
        assert_indexers_agree();
    }
    assert_int_equal(span_attempts, 100);
    assert_int_equal(span_successes, 100);
}

static void restarts_between_runs_need_no_recoding(void **state)
{
    for (int round = 0; round < 40; round++) {
        struct picture picture = random_picture(JPEG_WIDTH_MIN, SIDE_MAX);
        encode_and_index(picture, CODING_RESTARTED_BY_ROWS);
        assert_crops_match(2);
        picture.width = 64 * (uint32_t)draw(1, 3);
        encode_and_index(picture, CODING_RESTARTED_BY_RUNS);
        assert_crops_match(2);
    }
}

/* The standard allows any number of 0xff before a marker. */
static void fill_before_a_restart_is_no_damage(void **state)
{
    encode((struct picture){96, 96, .components = 3, .luma_across = 1, .luma_down = 1},
           CODING_RESTARTED_BY_ROWS, 50);
    decode_reference();
    const struct buffer *file = &payload.buffer;
    const uint8_t *marker = memmem(file->data, file->size, "\xff\xd1", 2);
    struct buffer filled;
    assert_succeeds(marker && buffer_create(&filled, &ledger, file->size + 1, &error));
    size_t before = (size_t)(marker - file->data);
    memcpy(filled.data, file->data, before + 1);
    memcpy(filled.data + before + 1, marker, file->size - before);
    buffer_replace(&payload.buffer, &filled);

    assert_succeeds(run_codec());
    assert_int_equal(payload.picture.form, PICTURE_INDEXED_JPEG);
    assert_crops_match(2);
}

static void every_coding_is_indexed_without_loss(void **state)
{
    for (int round = 0; round < 10 * CODING_COUNT; round++) {
        assert_cached_as(PICTURE_INDEXED_JPEG, random_picture(64, 128),
                         (enum coding)(round % CODING_COUNT));
    }
}

static void a_thumbnail_is_cached_as_pixels(void **state)
{
    for (int round = 0; round < 20; round++) {
        assert_cached_as(PICTURE_PIXELS, random_picture(1, 20), CODING_BASELINE);
    }
}

static void a_sampling_that_the_kernels_do_not_take_is_cached_as_pixels(void **state)
{
    const struct picture picture = {100, 100, .components = 3, .luma_across = 4, .luma_down = 1};
    assert_cached_as(PICTURE_PIXELS, picture, CODING_BASELINE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_crop_equals_that_part_of_a_full_decode),
        TEST(every_way_of_ending_within_an_mcu_decodes),
        TEST(a_single_pixel_decodes_at_the_corners_of_runs),
        TEST(spans_that_are_walked_at_once_find_the_same_index),
        TEST(restarts_between_runs_need_no_recoding),
        TEST(fill_before_a_restart_is_no_damage),
        TEST(every_coding_is_indexed_without_loss),
        TEST(a_thumbnail_is_cached_as_pixels),
        TEST(a_sampling_that_the_kernels_do_not_take_is_cached_as_pixels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
