#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/codec.h"
#include "tests/unit/decoding.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP = MAX_WBITS + 16,
    BARE = -MAX_WBITS,
    ROOM = 4 * MIB
};

static struct ledger ledger = {.name = "host", .option = "--host-memory"};
static struct payload payload;
static struct error error;

static int set_up(void **state)
{
    (void)state;
    ledger.budget = 16 * MIB;
    payload = (struct payload){0};
    bool is_made = buffer_create(&payload.buffer, &ledger, ROOM, &error);
    payload.buffer.size = 0;
    return !is_made;
}

/* Fails the test if a codec has kept memory, whether or not it succeeded. */
static int tear_down(void **state)
{
    (void)state;
    buffer_destroy(&payload.buffer);
    return ledger.used != 0;
}

static void append(const void *data, size_t size)
{
    memcpy(payload.buffer.data + payload.buffer.size, data, size);
    payload.buffer.size += size;
}

static void append_deflated(const void *data, size_t size, int window)
{
    z_stream stream = {
        .next_in = data,
        .avail_in = (uInt)size,
        .next_out = payload.buffer.data + payload.buffer.size,
        .avail_out = (uInt)(ROOM - payload.buffer.size),
    };
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    payload.buffer.size += stream.total_out;
    deflateEnd(&stream);
}

static void assert_decodes(struct encoding encoding, const void *expected, size_t size)
{
    if (!decode_whole(&encoding, &payload, &error)) {
        fail_msg("%s", error.message);
    }
    assert_int_equal(payload.buffer.size, size);
    assert_memory_equal(payload.buffer.data, expected, size);
}

static void assert_refused(struct encoding encoding, enum error_code code, const char *message)
{
    assert_false(decode_whole(&encoding, &payload, &error));
    assert_string_equal(error.message, message);
    assert_int_equal(error.code, code);
}

static struct encoding gzip(uint64_t skipped_bytes, uint64_t kept_bytes)
{
    return (struct encoding){
        .packing = PACKING_GZIP, .skipped_bytes = skipped_bytes, .kept_bytes = kept_bytes};
}

static void an_empty_chain_changes_nothing(void **state)
{
    (void)state;
    append("abc", 3);
    assert_decodes((struct encoding){0}, "abc", 3);
}

static void codecs_run_in_the_order_added(void **state)
{
    (void)state;
    struct encoding encoding = {
        .shape = {DTYPE_UINT16, 1, {2}},
        .packing = PACKING_GZIP,
        .kept_bytes = 12,
        .record_bytes = 3,
        .member_offset = 1,
        .record_axes = 1,
    };
    encoding_add(&encoding, codec_member);
    encoding_add(&encoding, codec_byte_swap);
    encoding_add(&encoding, codec_transpose);
    payload.rows = 2;
    append_deflated("-Aa-Cc-Bb-Dd", 12, GZIP);
    assert_decodes(encoding, "aAbBcCdD", 8);
}

static void gzip_keeps_what_follows_a_long_header(void **state)
{
    (void)state;
    static uint8_t noise[MIB];
    uint32_t seed = 1;
    for (size_t index = 0; index < sizeof noise; index++) {
        seed = seed * 1664525 + 1013904223;
        noise[index] = (uint8_t)(seed >> 24);
    }
    append_deflated(noise, sizeof noise, GZIP);
    assert_decodes(gzip(1001, sizeof noise - 1001), noise + 1001, sizeof noise - 1001);
}

static void gzip_joins_members_and_skips_padding(void **state)
{
    (void)state;
    append_deflated("head:ab", 7, GZIP);
    append_deflated("cd", 2, GZIP);
    append_deflated("", 0, GZIP);
    append("\0\0\0", 3);
    assert_decodes(gzip(5, 4), "abcd", 4);
}

static void gzip_verifies_its_checksum(void **state)
{
    (void)state;
    append_deflated("abcd", 4, GZIP);
    payload.buffer.data[payload.buffer.size - 8] ^= 1;
    assert_refused(gzip(0, 4), ERROR_DATA,
                   "the compressed data is damaged (incorrect data check); replace the file");
}

static void gzip_needs_its_trailer(void **state)
{
    (void)state;
    append_deflated("abcd", 4, GZIP);
    payload.buffer.size--;
    assert_refused(gzip(0, 4), ERROR_DATA,
                   "the compressed data is cut off after 4 of 4 bytes; replace the file");
}

static void gzip_refuses_rubbish_at_the_end(void **state)
{
    (void)state;
    append_deflated("abcd", 4, GZIP);
    append("rubbish", 7);
    assert_refused(gzip(0, 4), ERROR_DATA,
                   "the compressed data is damaged (incorrect header check); replace the file");
}

static void a_short_stream_is_refused(void **state)
{
    (void)state;
    append_deflated("abcd", 4, GZIP);
    assert_refused(gzip(1, 4), ERROR_DATA,
                   "the compressed data holds 4 of the 5 bytes that its header promises");
}

static void a_long_stream_is_refused(void **state)
{
    (void)state;
    append_deflated("abcd", 4, GZIP);
    assert_refused(gzip(1, 2), ERROR_DATA,
                   "the compressed data holds more than the 3 bytes that its header promises");
}

/* The check value of CRC-32 is that of these nine digits. */
static const struct encoding digits = {
    .packing = PACKING_DEFLATE,
    .skipped_bytes = 4,
    .kept_bytes = 5,
    .checksum = 0xcbf43926,
};

static void deflate_sums_the_skipped_bytes_too(void **state)
{
    (void)state;
    append_deflated("123456789", 9, BARE);
    assert_decodes(digits, "56789", 5);
}

static void deflate_verifies_the_checksum(void **state)
{
    (void)state;
    append_deflated("023456789", 9, BARE);
    assert_refused(digits, ERROR_DATA,
                   "the compressed data is damaged (incorrect data check); replace the file");
}

static const struct encoding pairs = {
    .chain = {codec_member},
    .shape = {DTYPE_UINT8, 1, {2}},
    .record_bytes = 4,
    .member_offset = 1,
};

static void member_keeps_one_sample_of_each_record(void **state)
{
    (void)state;
    payload.rows = 3;
    append("-ab--cd--ef-", 12);
    assert_decodes(pairs, "abcdef", 6);
}

static void member_refuses_a_short_buffer(void **state)
{
    (void)state;
    payload.rows = 3;
    append("-ab--cd--ef", 11);
    assert_refused(pairs, ERROR_DATA, "3 rows need 12 bytes, not 11");
}

static void byte_swap_reverses_elements_and_each_half_of_complex_ones(void **state)
{
    (void)state;
    static const struct {
        enum dtype dtype;
        const char *swapped;
    } cases[] = {
        {DTYPE_UINT8, "0123456789abcdef"},     {DTYPE_FLOAT16, "1032547698badcfe"},
        {DTYPE_INT32, "32107654ba98fedc"},     {DTYPE_FLOAT64, "76543210fedcba98"},
        {DTYPE_COMPLEX64, "32107654ba98fedc"}, {DTYPE_COMPLEX128, "76543210fedcba98"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        payload.buffer.size = 0;
        append("0123456789abcdef", 16);
        struct encoding encoding = {{codec_byte_swap}, .shape.dtype = cases[index].dtype};
        assert_decodes(encoding, cases[index].swapped, 16);
    }
}

static void transpose_gives_c_order_for_every_type(void **state)
{
    (void)state;
    enum {
        ROWS = 131,
        HEIGHT = 3,
        WIDTH = 5,
        COUNT = ROWS * HEIGHT * WIDTH
    };
    static uint8_t expected[COUNT * 16];
    for (size_t index = 0; index < sizeof expected; index++) {
        expected[index] = (uint8_t)(index % 251);
    }
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        const size_t size = dtypes[dtype].size;
        buffer_destroy(&payload.buffer);
        assert_int_equal(set_up(NULL), 0);
        payload.rows = ROWS;
        for (size_t stored = 0; stored < COUNT; stored++) {
            size_t row = stored % ROWS;
            size_t y = stored / ROWS % HEIGHT;
            size_t x = stored / ROWS / HEIGHT;
            append(expected + ((row * HEIGHT + y) * WIDTH + x) * size, size);
        }
        struct encoding encoding = {{codec_transpose}, .shape = {dtype, 2, {HEIGHT, WIDTH}}};
        assert_decodes(encoding, expected, COUNT * size);
    }
}

static void transpose_leaves_the_inside_of_a_member_alone(void **state)
{
    (void)state;
    struct encoding encoding = {
        .chain = {codec_transpose},
        .shape = {DTYPE_UINT8, 2, {2, 3}},
        .record_bytes = 3,
        .record_axes = 1,
    };
    payload.rows = 2;
    append("abcghidefjkl", 12);
    assert_decodes(encoding, "abcdefghijkl", 12);
}

static void transpose_refuses_a_short_buffer(void **state)
{
    (void)state;
    payload.rows = 2;
    append("abcde", 5);
    assert_refused((struct encoding){{codec_transpose}, .shape = {DTYPE_UINT8, 1, {3}}}, ERROR_DATA,
                   "2 rows need 6 bytes, not 5");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_empty_chain_changes_nothing),
        TEST(codecs_run_in_the_order_added),
        TEST(gzip_keeps_what_follows_a_long_header),
        TEST(gzip_joins_members_and_skips_padding),
        TEST(gzip_verifies_its_checksum),
        TEST(gzip_needs_its_trailer),
        TEST(gzip_refuses_rubbish_at_the_end),
        TEST(a_short_stream_is_refused),
        TEST(a_long_stream_is_refused),
        TEST(deflate_sums_the_skipped_bytes_too),
        TEST(deflate_verifies_the_checksum),
        TEST(member_keeps_one_sample_of_each_record),
        TEST(member_refuses_a_short_buffer),
        TEST(byte_swap_reverses_elements_and_each_half_of_complex_ones),
        TEST(transpose_gives_c_order_for_every_type),
        TEST(transpose_leaves_the_inside_of_a_member_alone),
        TEST(transpose_refuses_a_short_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
