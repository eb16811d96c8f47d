/* Whatever the bytes, the codec gives a picture or an error, and the kernels stay in bounds. */
#include "tests/unit/jpeg_fixture.h"

static const struct picture small = {64, 64, .components = 3, .luma_across = 2, .luma_down = 2};

/* Half of the damage goes to the first bytes, where the tables and sizes are. */
static void damage(int32_t header_bytes, int32_t count)
{
    int32_t size = (int32_t)payload.buffer.size;
    while (count--) {
        int32_t end = draw(0, 1) ? MIN(header_bytes, size) : size;
        uint8_t *byte = &payload.buffer.data[draw(0, end - 1)];
        const int32_t values[] = {0, 0xff, *byte ^ 1 << draw(0, 7), draw(0, 255)};
        *byte = (uint8_t)values[draw(0, COUNT_OF(values) - 1)];
    }
}

/* Beside what the sanitizer sees: a crop must not depend on the runs that it left out. */
static void assert_decoders_agree(job_decoder *one, job_decoder *other)
{
    const struct box box = random_box(&payload.picture);
    const struct jpeg_job whole = decode_box(one, whole_box(&payload.picture));
    const struct jpeg_job part = decode_box(other, box);
    for (int32_t row = 0; row < box.height; row++) {
        assert_memory_equal(&part.pixels[row * part.area.width + box.x - part.area.x],
                            &whole.pixels[(box.y + row) * whole.area.width + box.x],
                            (size_t)box.width * sizeof *part.pixels);
    }
    free(whole.pixels);
    free(part.pixels);
}

static void assert_crop_agrees_with_whole(void)
{
    assert_decoders_agree(decode_as_host, decode_as_host);
    assert_decoders_agree(decode_as_gpu, decode_as_gpu);
}

static void a_mutated_file_gives_a_picture_or_an_error(void **state)
{
    int refused = 0;
    int indexed = 0;
    for (int round = 0; round < 1500; round++) {
        const struct picture *picture = &payload.picture;
        encode(random_picture(40, 64), (enum coding)(round % CODING_COUNT), 50);
        damage(300, draw(1, 4));
        if (!run_codec()) {
            assert_true(error.code == ERROR_DATA || error.code == ERROR_MEMORY);
            refused++;
        } else if (picture->form == PICTURE_INDEXED_JPEG) {
            assert_decoders_agree(decode_as_host, decode_trimmed);
            indexed++;
        } else {
            assert_int_equal(payload.buffer.size, UINT64_C(3) * picture->width * picture->height);
        }
    }
    assert_true(refused > 100 && indexed > 100);
    assert_true(span_successes > 50 && span_attempts - span_successes > 50);
}

static void the_kernels_take_a_damaged_index(void **state)
{
    for (int round = 0; round < 300; round++) {
        encode(random_picture(56, 80), CODING_BASELINE, 50);
        assert_succeeds(run_codec());
        assert_int_equal(payload.picture.form, PICTURE_INDEXED_JPEG);
        damage((int32_t)jpeg_words_offset(&payload.picture), 1 << draw(0, 8));
        assert_crop_agrees_with_whole();
    }
}

static void the_kernels_take_random_bytes(void **state)
{
    for (int round = 0; round < 300; round++) {
        payload.picture = random_picture(1, 80);
        uint64_t size = jpeg_words_offset(&payload.picture) + 4 * (uint64_t)draw(1, 500);
        buffer_destroy(&payload.buffer);
        assert_succeeds(buffer_create(&payload.buffer, &ledger, size, &error));
        /* Sparse bytes make entries that point into the data, and dense ones past it. */
        for (uint64_t index = 0; index < size; index++) {
            payload.buffer.data[index] = (uint8_t)(draw(0, round % 4) ? 0 : draw(0, 255));
        }
        assert_crop_agrees_with_whole();
    }
}

static void a_file_that_is_cut_short_is_never_filled_in(void **state)
{
    for (int coding = 0; coding < CODING_COUNT; coding++) {
        encode(small, (enum coding)coding, 50);
        struct buffer file = copy_of(payload.buffer.data, payload.buffer.size);
        /* The last two bytes only mark the end. */
        for (uint64_t size = 1; size < file.size - 2; size++) {
            struct buffer part = copy_of(file.data, size);
            buffer_replace(&payload.buffer, &part);
            assert_false(run_codec());
            assert_int_equal(error.code, ERROR_DATA);
        }
        buffer_destroy(&file);
    }
}

static void the_message_says_where_the_data_ends(void **state)
{
    encode(small, CODING_BASELINE, 50);
    payload.buffer.size -= 10;
    assert_fails(run_codec(), ERROR_DATA,
                 "JPEG data ends at row 48 of 64; replace or remove the file");
    payload.buffer.size = 100;
    assert_fails(run_codec(), ERROR_DATA,
                 "JPEG data ends within its header; replace or remove the file");
    payload.buffer.size = 0;
    assert_fails(run_codec(), ERROR_DATA, "the file is empty; replace or remove it");
}

static void a_header_that_claims_too_many_pixels_is_refused(void **state)
{
    encode(small, CODING_BASELINE, 50);
    uint8_t *frame = memmem(payload.buffer.data, payload.buffer.size, "\xff\xc0", 2);
    assert_succeeds(frame);
    memset(frame + 5, 0xf0, 4);
    assert_fails(
        run_codec(), ERROR_DATA,
        "the image is 61680 x 61680, past the limit of 250000000 pixels; cut it into tiles");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_mutated_file_gives_a_picture_or_an_error),
        TEST(the_kernels_take_a_damaged_index),
        TEST(the_kernels_take_random_bytes),
        TEST(a_file_that_is_cut_short_is_never_filled_in),
        TEST(the_message_says_where_the_data_ends),
        TEST(a_header_that_claims_too_many_pixels_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
