#include "tests/unit/formats_fixture.h"

#define TWO_BY_THREE NPY_HEADER("'|u1'", "False", "(2, 3)")

static void write_npy(uint8_t version, const char *header, const void *data, size_t size)
{
    struct npy npy = make_npy(version, header, data, size);
    write_file("x.npy", npy.bytes, npy.size);
}

static void scan_npy(const char *header, const void *data, size_t size)
{
    write_npy(1, header, data, size);
    scan("x.npy");
}

static void every_version_is_read_row_by_row(void **state)
{
    (void)state;
    for (uint8_t version = 1; version <= 3; version++) {
        write_npy(version, TWO_BY_THREE, BYTES("abcdef"));
        scan("x.npy");
        assert_string_equal(catalog->format, "npy");
        assert_null(catalog->warning);
        assert_field(0, "data: 2 of uint8 (3,)", LAYOUT_ROWS);
        assert_rows(0, 1, BYTES("def"));
    }
}

static void a_later_version_is_refused(void **state)
{
    (void)state;
    write_npy(4, TWO_BY_THREE, BYTES("abcdef"));
    assert_refused("x.npy", ERROR_DATA,
                   "x.npy: its npy version is 4.0; gpufeed reads 1.0, 2.0 and 3.0");
}

static void python_2_headers_and_any_key_order_are_read(void **state)
{
    (void)state;
    scan_npy("{u'shape':(2L,3L),\"fortran_order\":False,'descr':'<u1'}", BYTES("abcdef"));
    assert_field(0, "data: 2 of uint8 (3,)", LAYOUT_ROWS);
}

static void every_numeric_type_is_known(void **state)
{
    (void)state;
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (dtype == DTYPE_BFLOAT16) {
            continue;
        }
        char header[128];
        snprintf(header, sizeof header, NPY_HEADER("'%s'", "False", "(1,)"), dtypes[dtype].typestr);
        scan_npy(header, "0123456789abcdef", dtypes[dtype].size);
        assert_int_equal(catalog->fields[0].encoding.shape.dtype, dtype);
        assert_rows(0, 0, "0123456789abcdef", dtypes[dtype].size);
    }
}

static void big_endian_rows_are_read_singly(void **state)
{
    (void)state;
    scan_npy(NPY_HEADER("'>i2'", "False", "(2, 2)"), BYTES("AaBbCcDd"));
    assert_field(0, "data: 2 of int16 (2,)", LAYOUT_ROWS);
    assert_rows(0, 1, BYTES("cCdD"));
}

static void fortran_order_is_read_whole(void **state)
{
    (void)state;
    scan_npy(NPY_HEADER("'|u1'", "True", "(2, 3)"), BYTES("adbecf"));
    assert_field(0, "data: 2 of uint8 (3,)", LAYOUT_WHOLE);
    assert_rows(0, 0, BYTES("abcdef"));
}

static void fortran_order_with_one_long_axis_is_read_singly(void **state)
{
    (void)state;
    scan_npy(NPY_HEADER("'|u1'", "True", "(3, 1)"), BYTES("abc"));
    assert_field(0, "data: 3 of uint8 (1,)", LAYOUT_ROWS);
    assert_rows(0, 1, BYTES("bc"));
}

static void rows_may_be_empty(void **state)
{
    (void)state;
    scan_npy(NPY_HEADER("'<f4'", "False", "(5, 0)"), BYTES(""));
    assert_field(0, "data: 5 of float32 (0,)", LAYOUT_ROWS);
    assert_rows(0, 2, BYTES(""));
}

static void rows_are_found_beyond_4_gib(void **state)
{
    (void)state;
    write_npy(1, NPY_HEADER("'|u1'", "False", "(5000000000, 2)"), BYTES(""));
    int descriptor = open("x.npy", O_WRONLY);
    assert_int_equal(pwrite(descriptor, "yz", 2, 128 + 9999999998), 2);
    close(descriptor);
    scan("x.npy");
    assert_rows(0, 4999999999, BYTES("yz"));
}

static void a_gzipped_file_gives_the_same_rows(void **state)
{
    (void)state;
    struct npy npy = make_npy(1, TWO_BY_THREE, BYTES("abcdef"));
    write_gzipped("x.npy", npy.bytes, npy.size);
    scan("x.npy");
    assert_field(0, "data: 2 of uint8 (3,)", LAYOUT_WHOLE);
    assert_rows(0, 0, BYTES("abcdef"));
}

static void records_give_a_field_for_each_member(void **state)
{
    (void)state;
    scan_npy(
        NPY_HEADER("[('a', '|u1'), ('', '|V1'), (('Title', 'b'), '>u2', (2,))]", "False", "(2,)"),
        BYTES("1-AaBb2-CcDd"));
    assert_int_equal(catalog->field_count, 2);
    assert_field(0, "a: 2 of uint8 ()", LAYOUT_ROWS);
    assert_field(1, "b: 2 of uint16 (2,)", LAYOUT_ROWS);
    assert_rows(0, 0, BYTES("12"));
    assert_rows(1, 1, BYTES("cCdD"));
}

static void a_grid_of_records_may_be_in_fortran_order(void **state)
{
    (void)state;
    scan_npy(NPY_HEADER("[('a', '|u1'), ('b', '|u1', (2,))]", "True", "(2, 2)"),
             BYTES("1ab3ef2cd4gh"));
    assert_field(1, "b: 2 of uint8 (2, 2)", LAYOUT_WHOLE);
    assert_rows(0, 0, BYTES("1234"));
    assert_rows(1, 0, BYTES("abcdefgh"));
}

static void members_beside_a_problem_stay_usable(void **state)
{
    (void)state;
    scan_npy(NPY_HEADER("[('s', '<U1'), ('r', [('x', '<i2')]), ('a', '|u1')]", "False", "(2,)"),
             BYTES("ssssrr1ssssrr2"));
    assert_problem(0, "s", "holds strings; save it with a numeric type");
    assert_problem(1, "r", "holds records within records; save their members side by side");
    assert_rows(2, 0, BYTES("12"));
}

static void names_become_utf8(void **state)
{
    (void)state;
    write_npy(1, NPY_HEADER("[('\xe9\\'\\u20ac\\U0001f600', '|u1')]", "False", "(1,)"), BYTES("1"));
    scan("x.npy");
    assert_string_equal(catalog->fields[0].name, "é'€😀");
    write_npy(3, NPY_HEADER("[('温度\\xa0', '|u1')]", "False", "(1,)"), BYTES("1"));
    scan("x.npy");
    assert_string_equal(catalog->fields[0].name, "温度\xc2\xa0");
}

static void what_cannot_be_served_is_a_problem_of_the_field(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {NPY_HEADER("'|O'", "False", "(900,)"),
         "holds Python objects, which gpufeed never unpickles; save it with a numeric type"},
        {NPY_HEADER("[('a', '<i4'), ('b', '|O')]", "False", "(900,)"),
         "holds Python objects, which gpufeed never unpickles; save it with a numeric type"},
        {NPY_HEADER("'|S3'", "False", "(1,)"), "holds strings; save it with a numeric type"},
        {NPY_HEADER("'<M8[ns]'", "False", "(1,)"), "holds dates; save it with a numeric type"},
        {NPY_HEADER("'<V2'", "False", "(1,)"),
         "holds bytes of no stated type; save it with a numeric type"},
        {NPY_HEADER("'<f16'", "False", "(1,)"),
         "holds long doubles, whose form differs between machines; save it as float64 or "
         "complex128"},
        {NPY_HEADER("[]", "False", "(1,)"), "holds records that have no members"},
        {NPY_HEADER("'<f4'", "False", "()"), "is a single value, not an array of samples"},
        {NPY_HEADER("'<f4'", "False", "(0, 3)"), "has no rows"},
        {NPY_HEADER("'<f4'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"),
         "has more than 16 axes; reshape it"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        scan_npy(cases[index][0], BYTES("0123456789abcdef"));
        assert_int_equal(catalog->field_count, 1);
        assert_problem(0, "data", cases[index][1]);
    }
}

static void a_damaged_header_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'descr' '<f4'}", "x.npy: the header is damaged at its character 10"},
        {"{'descr':}", "x.npy: the header is damaged at its character 10"},
        {"{'descr", "x.npy: the header is damaged at its character 3"},
        {"{'shape': (-1,)}", "x.npy: the header is damaged at its character 12"},
        {"{'descr': '<f4'}", "x.npy: the header lacks 'descr', 'fortran_order' or 'shape'"},
        {NPY_HEADER("'<i3'", "False", "(1,)"), "x.npy: the header's 'descr' is not a type"},
        {NPY_HEADER("'<f4'", "False", "('1',)"),
         "x.npy: a shape in the header is not a tuple of at most 64 sizes"},
        {NPY_HEADER("'<f4'", "False", "(4294967296, 4294967296)"),
         "x.npy: the header promises an array of more than 64.0 PiB"},
        {NPY_HEADER("'<f4'", "False", "(1, 0, 99999999999999999999)"),
         "x.npy: the header promises an array of more than 64.0 PiB"},
        {NPY_HEADER("[('a', '|u1'), ('a', '|u1')]", "False", "(1,)"),
         "x.npy: two fields are named 'a'"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        write_npy(1, cases[index][0], BYTES("abcd"));
        assert_refused("x.npy", ERROR_DATA, cases[index][1]);
    }
}

static void a_header_is_limited_in_size_and_depth(void **state)
{
    (void)state;
    write_file("x.npy", BYTES("\x93NUMPY\2\0\xff\xff\xff\xff"));
    assert_refused("x.npy", ERROR_DATA,
                   "x.npy: the header has 4294967295 bytes, and the limit is 1.0 MiB");
    char header[100] = "";
    memset(header, '[', sizeof header - 1);
    write_npy(1, header, BYTES(""));
    assert_refused("x.npy", ERROR_DATA, "x.npy: the header nests more than 64 deep");
}

static void a_cut_off_file_is_refused_with_the_numbers(void **state)
{
    (void)state;
    write_npy(1, TWO_BY_THREE, BYTES("abcd"));
    assert_refused("x.npy", ERROR_DATA,
                   "x.npy: the data is cut off after 4 of the 6 bytes that the header promises; "
                   "replace the file");
    assert_int_equal(truncate("x.npy", 40), 0);
    assert_refused("x.npy", ERROR_DATA,
                   "x.npy: the header is cut off after 40 bytes; replace the file");
}

static void bytes_after_the_array_bring_a_warning(void **state)
{
    (void)state;
    scan_npy(TWO_BY_THREE, BYTES("abcdefmore"));
    assert_string_equal(catalog->warning, "the 4 bytes after the array are ignored");
    assert_rows(0, 0, BYTES("abcdef"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_version_is_read_row_by_row),
        TEST(a_later_version_is_refused),
        TEST(python_2_headers_and_any_key_order_are_read),
        TEST(every_numeric_type_is_known),
        TEST(big_endian_rows_are_read_singly),
        TEST(fortran_order_is_read_whole),
        TEST(fortran_order_with_one_long_axis_is_read_singly),
        TEST(rows_may_be_empty),
        TEST(rows_are_found_beyond_4_gib),
        TEST(a_gzipped_file_gives_the_same_rows),
        TEST(records_give_a_field_for_each_member),
        TEST(a_grid_of_records_may_be_in_fortran_order),
        TEST(members_beside_a_problem_stay_usable),
        TEST(names_become_utf8),
        TEST(what_cannot_be_served_is_a_problem_of_the_field),
        TEST(a_damaged_header_is_refused),
        TEST(a_header_is_limited_in_size_and_depth),
        TEST(a_cut_off_file_is_refused_with_the_numbers),
        TEST(bytes_after_the_array_bring_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
