/* What holds for every format, the catalog itself, and idx. */
#include "tests/unit/formats_fixture.h"

#include <sys/fsuid.h>

#define IDX "\0\0\x08\2\0\0\0\2\0\0\0\3abcdef"
#define JPEG "\xff\xd8\xff\xe0"

enum {
    NOBODY = 65534
};

static void a_missing_file_is_not_found(void **state)
{
    (void)state;
    assert_refused("x.npy", ERROR_NOT_FOUND, "x.npy: cannot open it: No such file or directory");
}

static void an_unreadable_file_is_a_matter_of_permission(void **state)
{
    (void)state;
    write_file("x.idx", BYTES(IDX));
    assert_int_equal(chmod("x.idx", 0), 0);
    /* Root may read anything. For other users this does nothing. */
    setfsuid(NOBODY);
    catalog = scan_path("x.idx");
    setfsuid(geteuid());
    assert_null(catalog);
    char expected[ERROR_MESSAGE_SIZE];
    snprintf(expected, sizeof expected,
             "x.idx: cannot open it: Permission denied; the daemon runs as user %u, who must be "
             "able to read it",
             geteuid());
    assert_string_equal(error.message, expected);
    assert_int_equal(error.code, ERROR_PERMISSION);
}

static void a_pipe_is_refused_without_waiting(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("x.npy", 0644), 0);
    assert_refused("x.npy", ERROR_DATA, "x.npy: it is a pipe, not a regular file");
}

static void an_empty_file_is_called_empty(void **state)
{
    (void)state;
    write_file("x.npy", BYTES(""));
    assert_refused("x.npy", ERROR_DATA, "x.npy: it is empty");
}

static void content_picks_the_format(void **state)
{
    (void)state;
    write_file("x.npy", BYTES(IDX));
    scan("x.npy");
    assert_string_equal(catalog->format, "idx");
}

static void the_name_explains_content_that_matches_nothing(void **state)
{
    (void)state;
    write_file("x.NPY", BYTES("1 2 3\n"));
    write_gzipped("x-ubyte.gz", BYTES("1 2 3\n"));
    write_file("x.csv", BYTES("BMI,age,height,weight\n"));
    assert_refused("x.NPY", ERROR_DATA,
                   "x.NPY: it is named like an npy file but does not begin like one");
    assert_refused("x-ubyte.gz", ERROR_DATA,
                   "x-ubyte.gz: it is named like an idx file but does not begin like one");
    assert_refused("x.csv", ERROR_DATA,
                   "x.csv: it is a table, which the daemon does not read; in Python, "
                   "gpufeed.open(path) reads it once for all clients, and gpufeed.publish gives it "
                   "a name that any program can open");
}

static void an_image_named_like_an_array_is_refused(void **state)
{
    (void)state;
    write_file("x.npy", BYTES(JPEG));
    assert_refused("x.npy", ERROR_DATA, "x.npy: it is named like an npy file but is an image");
}

static void a_failed_download_is_called_what_it_is(void **state)
{
    (void)state;
    write_file("x.npz", BYTES("version https://git-lfs"));
    write_file("y.npz", BYTES("<!DOCTYPE html>"));
    write_gzipped("z.gz", BYTES("\x1f\x8b\x08"));
    assert_refused("x.npz", ERROR_DATA,
                   "x.npz: it is a Git LFS pointer; fetch the data with 'git lfs pull'");
    assert_refused("y.npz", ERROR_DATA, "y.npz: it is a web page; download the data again");
    assert_refused("z.gz", ERROR_DATA, "z.gz: it is gzipped twice; gunzip it once");
}

static void a_gzipped_image_must_be_gunzipped(void **state)
{
    (void)state;
    write_gzipped("x.jpg.gz", BYTES(JPEG));
    assert_refused("x.jpg.gz", ERROR_DATA,
                   "x.jpg.gz: it is an image that was gzipped; gunzip it first");
}

static void damage_at_the_start_of_a_gzip_file_is_refused(void **state)
{
    (void)state;
    write_file("x.gz", BYTES("\x1f\x8b\x08\0\0\0\0\0\0\0\xff\xff"));
    assert_refused("x.gz", ERROR_DATA, "x.gz: the compressed data is damaged; replace the file");
}

static void the_root_is_the_real_path(void **state)
{
    (void)state;
    write_file("x.idx", BYTES(IDX));
    assert_int_equal(symlink("x.idx", "link"), 0);
    scan("./link");
    assert_memory_equal(catalog->root, folder, strlen(folder));
    assert_string_equal(catalog->root + strlen(folder), "/x.idx");
}

static void a_copy_has_the_same_signature_and_another_version(void **state)
{
    (void)state;
    write_file("one/cat/1.jpg", BYTES(JPEG));
    write_file("two/cat/1.jpg", BYTES(JPEG));
    scan("one");
    const uint64_t signature = catalog_signature(catalog);
    const uint64_t version = catalog_version(catalog);
    scan("two");
    assert_int_equal(catalog_signature(catalog), signature);
    assert_int_not_equal(catalog_version(catalog), version);
}

static void a_touched_file_changes_only_the_version(void **state)
{
    (void)state;
    write_file("x.idx", BYTES(IDX));
    scan("x.idx");
    const uint64_t signature = catalog_signature(catalog);
    const uint64_t version = catalog_version(catalog);
    scan("x.idx");
    assert_int_equal(catalog_version(catalog), version);

    assert_int_equal(utimensat(AT_FDCWD, "x.idx", (struct timespec[2]){{0}, {0}}, 0), 0);
    scan("x.idx");
    assert_int_equal(catalog_signature(catalog), signature);
    assert_int_not_equal(catalog_version(catalog), version);
}

static void the_signature_tells_names_sizes_types_and_shapes_apart(void **state)
{
    (void)state;
    write_file("0/cat/1.jpg", BYTES(JPEG));
    write_file("1/dog/1.jpg", BYTES(JPEG));
    write_file("2/cat/2.jpg", BYTES(JPEG));
    write_file("3/cat/1.jpg", BYTES(JPEG "more"));
    write_file("4", BYTES(IDX));
    write_file("5", BYTES("\0\0\x09\2\0\0\0\2\0\0\0\3abcdef"));
    write_file("6", BYTES("\0\0\x08\2\0\0\0\3\0\0\0\2abcdef"));
    uint64_t signatures[7];
    for (size_t index = 0; index < COUNT_OF(signatures); index++) {
        scan((char[]){(char)('0' + index), '\0'});
        signatures[index] = catalog_signature(catalog);
        for (size_t earlier = 0; earlier < index; earlier++) {
            assert_int_not_equal(signatures[earlier], signatures[index]);
        }
    }
}

static void fields_are_limited_in_number_and_name(void **state)
{
    (void)state;
    catalog = catalog_create("", &error);
    char name[FIELD_NAME_MAX + 2] = "";
    memset(name, 'x', FIELD_NAME_MAX + 1);
    assert_null(catalog_add_field(catalog, name, &error));
    assert_string_equal(error.message, "a field's name has 1025 bytes, and the limit is 1024");

    for (int index = 0; index < FIELDS_MAX; index++) {
        snprintf(name, sizeof name, "%d", index);
        assert_non_null(catalog_add_field(catalog, name, &error));
    }
    assert_null(catalog_add_field(catalog, "last", &error));
    assert_string_equal(error.message, "there are more than 4096 fields");
}

static void idx_has_six_big_endian_types(void **state)
{
    (void)state;
    static const struct {
        uint8_t code;
        uint8_t rows;
        const char *description;
        const char *decoded;
    } cases[] = {
        {0x08, 8, "data: 8 of uint8 ()", "01234567"},
        {0x09, 8, "data: 8 of int8 ()", "01234567"},
        {0x0b, 4, "data: 4 of int16 ()", "10325476"},
        {0x0c, 2, "data: 2 of int32 ()", "32107654"},
        {0x0d, 2, "data: 2 of float32 ()", "32107654"},
        {0x0e, 1, "data: 1 of float64 ()", "76543210"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        uint8_t file[] = "\0\0?\1\0\0\0?01234567";
        file[2] = cases[index].code;
        file[7] = cases[index].rows;
        write_file("x", BYTES(file));
        scan("x");
        assert_field(0, cases[index].description, LAYOUT_ROWS);
        assert_rows(0, 0, cases[index].decoded, 8);
    }
}

static void gzip_is_told_by_content(void **state)
{
    (void)state;
    write_gzipped("x-ubyte", BYTES(IDX));
    scan("x-ubyte");
    assert_field(0, "data: 2 of uint8 (3,)", LAYOUT_WHOLE);
    assert_rows(0, 0, BYTES("abcdef"));

    write_file("x-ubyte.gz", BYTES(IDX));
    scan("x-ubyte.gz");
    assert_field(0, "data: 2 of uint8 (3,)", LAYOUT_ROWS);
    assert_rows(0, 1, BYTES("def"));
}

static void a_cut_off_idx_file_is_refused(void **state)
{
    (void)state;
    write_file("x", IDX, 9);
    assert_refused("x", ERROR_DATA, "x: the header is cut off after 9 bytes; replace the file");
    write_file("x", IDX, 17);
    assert_refused("x", ERROR_DATA,
                   "x: the data is cut off after 5 of the 6 bytes that the header promises; "
                   "replace the file");
}

static void a_promise_beyond_what_deflate_can_hold_is_refused(void **state)
{
    (void)state;
    write_gzipped("x", BYTES("\0\0\x08\1\x40\0\0\0"));
    assert_int_equal(truncate("x", 1000), 0);
    assert_refused("x", ERROR_DATA,
                   "x: the header promises 1073741824 bytes, more than 1000 compressed bytes can "
                   "hold; replace the file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_missing_file_is_not_found),
        TEST(an_unreadable_file_is_a_matter_of_permission),
        TEST(a_pipe_is_refused_without_waiting),
        TEST(an_empty_file_is_called_empty),
        TEST(content_picks_the_format),
        TEST(the_name_explains_content_that_matches_nothing),
        TEST(an_image_named_like_an_array_is_refused),
        TEST(a_failed_download_is_called_what_it_is),
        TEST(a_gzipped_image_must_be_gunzipped),
        TEST(damage_at_the_start_of_a_gzip_file_is_refused),
        TEST(the_root_is_the_real_path),
        TEST(a_copy_has_the_same_signature_and_another_version),
        TEST(a_touched_file_changes_only_the_version),
        TEST(the_signature_tells_names_sizes_types_and_shapes_apart),
        TEST(fields_are_limited_in_number_and_name),
        TEST(idx_has_six_big_endian_types),
        TEST(gzip_is_told_by_content),
        TEST(a_cut_off_idx_file_is_refused),
        TEST(a_promise_beyond_what_deflate_can_hold_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
