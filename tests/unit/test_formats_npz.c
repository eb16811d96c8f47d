#include "tests/unit/formats_fixture.h"

#include <minizip/zip.h>

#define TWO_BY_THREE NPY_HEADER("'|u1'", "False", "(2, 3)")

enum {
    STORED = 0,
    LZMA = 14
};

/* Where things lie in an entry of a zip file's directory. */
enum {
    ENTRY_FLAGS = 8,
    ENTRY_METHOD = 10,
    ENTRY_STORED_SIZE = 20
};

/* With a zip64 header, which NumPy gives every member. */
static void add_member(const char *name, int method, const char *header, const char *data)
{
    const struct npy npy = make_npy(1, header, data, strlen(data));
    bool exists = access("x.npz", F_OK) == 0;
    zipFile zip = zipOpen64("x.npz", exists ? APPEND_STATUS_ADDINZIP : APPEND_STATUS_CREATE);
    assert_int_equal(
        zipOpenNewFileInZip64(zip, name, NULL, NULL, 0, NULL, 0, NULL, method, method ? 6 : 0, 1),
        ZIP_OK);
    assert_int_equal(zipWriteInFileInZip(zip, npy.bytes, (unsigned)npy.size), ZIP_OK);
    assert_int_equal(zipClose(zip, "a comment"), ZIP_OK);
}

/* Changes a byte of the directory's first entry. */
static void patch_entry(size_t offset, uint8_t value)
{
    uint8_t bytes[4096];
    int descriptor = open("x.npz", O_RDONLY);
    size_t size = (size_t)read(descriptor, bytes, sizeof bytes);
    close(descriptor);
    uint8_t *entry = memmem(bytes, size, "PK\1\2", 4);
    assert_non_null(entry);
    entry[offset] = value;
    write_file("x.npz", bytes, size);
}

static void stored_members_are_read_in_place(void **state)
{
    (void)state;
    add_member("x.npy", STORED, TWO_BY_THREE, "abcdef");
    add_member("group/y.npy", STORED, TWO_BY_THREE, "ghijkl");
    scan("x.npz");
    assert_string_equal(catalog->format, "npz");
    assert_field(0, "x: 2 of uint8 (3,)", LAYOUT_ROWS);
    assert_field(1, "group/y: 2 of uint8 (3,)", LAYOUT_ROWS);
    assert_rows(0, 1, BYTES("def"));
    assert_rows(1, 1, BYTES("jkl"));
}

static void deflated_members_are_read_whole(void **state)
{
    (void)state;
    add_member("x.npy", Z_DEFLATED, TWO_BY_THREE, "abcdef");
    scan("x.npz");
    assert_field(0, "x: 2 of uint8 (3,)", LAYOUT_WHOLE);
    assert_rows(0, 0, BYTES("abcdef"));
}

static void put(FILE *file, uint64_t number, size_t bytes)
{
    for (size_t index = 0; index < bytes; index++) {
        fputc((uint8_t)number, file);
        number >>= 8;
    }
}

static void put_header(FILE *file, const char *name, const struct npy *npy)
{
    fputs("PK\3\4", file);
    put(file, 0, 22);
    put(file, strlen(name), 4);
    fputs(name, file);
    fwrite(npy->bytes, 1, npy->size, file);
}

static void put_zip64_entry(FILE *file, const char *name, uint64_t size, uint64_t offset,
                            uLong checksum)
{
    fputs("PK\1\2", file);
    put(file, 0, 12);
    put(file, checksum, 4);
    put(file, UINT64_MAX, 8); /* both sizes are in the extra */
    put(file, strlen(name), 2);
    put(file, 28, 12);
    put(file, UINT32_MAX, 4); /* and so is the offset */
    fputs(name, file);
    put(file, 1, 2);
    put(file, 24, 2);
    put(file, size, 8);
    put(file, size, 8);
    put(file, offset, 8);
}

static void put_zip64_end(FILE *file, uint64_t entries, uint64_t directory)
{
    const uint64_t end = (uint64_t)ftello(file);
    fputs("PK\6\6", file);
    put(file, 44, 20);
    put(file, entries, 8);
    put(file, entries, 8);
    put(file, end - directory, 8);
    put(file, directory, 8);
    fputs("PK\6\7", file);
    put(file, 0, 4);
    put(file, end, 8);
    put(file, 1, 4);
    fputs("PK\5\6", file);
    put(file, 0, 4);
    put(file, UINT32_MAX, 4);
    put(file, UINT64_MAX, 8);
    put(file, 0, 2);
}

/* Zeros only shift a CRC's register, which holds the inverse of the checksum. */
static uLong checksum_after_zeros(uLong checksum, z_off_t count)
{
    return crc32_combine(checksum ^ UINT32_MAX, UINT32_MAX, count);
}

/* Written by hand, since no writer leaves a hole in place of 4.3 GB of zeros. */
static void sizes_and_offsets_may_pass_4_gib(void **state)
{
    (void)state;
    const struct npy large = make_npy(1, NPY_HEADER("'|u1'", "False", "(4300000000,)"), BYTES(""));
    const struct npy small = make_npy(1, TWO_BY_THREE, BYTES("abcdef"));
    FILE *file = fopen("x.npz", "wb");
    assert_non_null(file);
    put_header(file, "x.npy", &large);
    assert_int_equal(fseeko(file, 4299999999, SEEK_CUR), 0);
    fputc('z', file);
    const uint64_t second = (uint64_t)ftello(file);
    put_header(file, "y.npy", &small);
    const uint64_t directory = (uint64_t)ftello(file);
    const uLong before_last = checksum_after_zeros(crc32_z(0, large.bytes, large.size), 4299999999);
    put_zip64_entry(file, "x.npy", large.size + 4300000000, 0,
                    crc32(before_last, (const Bytef *)"z", 1));
    put_zip64_entry(file, "y.npy", small.size, second, crc32_z(0, small.bytes, small.size));
    put_zip64_end(file, 2, directory);
    assert_int_equal(fclose(file), 0);

    scan("x.npz");
    assert_field(0, "x: 4300000000 of uint8 ()", LAYOUT_ROWS);
    assert_rows(0, 4299999999, BYTES("z"));
    assert_rows(1, 0, BYTES("abcdef"));
}

static void members_of_records_are_named_after_their_array(void **state)
{
    (void)state;
    add_member("x.npy", Z_DEFLATED, NPY_HEADER("[('a', '|u1'), ('b', '>u2')]", "True", "(2, 2)"),
               "1Aa3Cc2Bb4Dd");
    scan("x.npz");
    assert_field(1, "x/b: 2 of uint16 (2,)", LAYOUT_WHOLE);
    assert_rows(1, 0, BYTES("aAbBcCdD"));
}

static void other_members_are_ignored_and_counted(void **state)
{
    (void)state;
    add_member("README", STORED, "", "");
    add_member("__MACOSX/._x.npy", STORED, "", "");
    add_member("x.npy", STORED, TWO_BY_THREE, "abcdef");
    scan("x.npz");
    assert_int_equal(catalog->field_count, 1);
    assert_int_equal(catalog->ignored, 2);
}

static void a_zip_file_without_arrays_is_refused(void **state)
{
    (void)state;
    assert_int_equal(zipClose(zipOpen64("empty.npz", APPEND_STATUS_CREATE), NULL), ZIP_OK);
    assert_refused("empty.npz", ERROR_DATA, "empty.npz: it is a zip file with no npy arrays in it");
    add_member("cat/1.jpg", STORED, "", "");
    assert_refused(
        "x.npz", ERROR_DATA,
        "x.npz: it is a zip file with no npy arrays in it; if it holds images or Zarr, unzip it "
        "and open the folder");
}

static void another_compression_leaves_the_other_members_usable(void **state)
{
    (void)state;
    add_member("x.npy", STORED, TWO_BY_THREE, "abcdef");
    add_member("y.npy", STORED, TWO_BY_THREE, "ghijkl");
    patch_entry(ENTRY_METHOD, LZMA);
    scan("x.npz");
    assert_problem(0, "x",
                   "is compressed by another method than deflate; save it with numpy.savez or "
                   "numpy.savez_compressed");
    assert_rows(1, 0, BYTES("ghijkl"));
}

static void encryption_is_a_problem_of_the_field(void **state)
{
    (void)state;
    add_member("x.npy", STORED, TWO_BY_THREE, "abcdef");
    patch_entry(ENTRY_FLAGS, 1);
    scan("x.npz");
    assert_problem(0, "x", "is encrypted; save it without a password");
}

static void a_short_member_is_named(void **state)
{
    (void)state;
    add_member("x.npy", Z_DEFLATED, TWO_BY_THREE, "abcd");
    assert_refused("x.npz", ERROR_DATA,
                   "x.npz: array 'x': the data is cut off after 4 of the 6 bytes that the header "
                   "promises; replace the file");
}

static void a_member_that_passes_the_end_of_the_file_is_refused(void **state)
{
    (void)state;
    add_member("x.npy", Z_DEFLATED, TWO_BY_THREE, "abcdef");
    patch_entry(ENTRY_STORED_SIZE + 2, 1);
    assert_refused("x.npz", ERROR_DATA,
                   "x.npz: array 'x': the zip file is cut off or damaged; replace the file");
}

static void a_cut_off_zip_file_is_refused(void **state)
{
    (void)state;
    add_member("x.npy", STORED, TWO_BY_THREE, "abcdef");
    assert_int_equal(truncate("x.npz", 150), 0);
    assert_refused("x.npz", ERROR_DATA,
                   "x.npz: the zip file is cut off or damaged; replace the file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(stored_members_are_read_in_place),
        TEST(deflated_members_are_read_whole),
        TEST(sizes_and_offsets_may_pass_4_gib),
        TEST(members_of_records_are_named_after_their_array),
        TEST(other_members_are_ignored_and_counted),
        TEST(a_zip_file_without_arrays_is_refused),
        TEST(another_compression_leaves_the_other_members_usable),
        TEST(encryption_is_a_problem_of_the_field),
        TEST(a_short_member_is_named),
        TEST(a_member_that_passes_the_end_of_the_file_is_refused),
        TEST(a_cut_off_zip_file_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
