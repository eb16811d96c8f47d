#include "base/size.h"
#include "base/text.h"

#include "tests/unit/testing.h"

#include <errno.h>
#include <stdio.h>

static uint64_t parsed(const char *text, uint64_t total)
{
    struct amount amount;
    assert_succeeds(amount_parse(text, &amount, &error));
    return amount_of(amount, total);
}

static void every_unit_is_a_power_of_1024(void **state)
{
    assert_int_equal(parsed("0", 1), 0);
    assert_int_equal(parsed("1048576", 1), MIB);
    assert_int_equal(parsed("7b", 1), 7);
    assert_int_equal(parsed("3k", 1), 3 * KIB);
    assert_int_equal(parsed("512MiB", 1), 512 * MIB);
    assert_int_equal(parsed("8G", 1), 8 * GIB);
    assert_int_equal(parsed("8Gi", 1), 8 * GIB);
    assert_int_equal(parsed("1.5 gb", 1), 1536 * MIB);
    assert_int_equal(parsed("2T", 1), 2048 * GIB);
    assert_int_equal(parsed("64P", 1), SIZE_LIMIT);
}

static void a_share_is_of_a_total_that_comes_later(void **state)
{
    assert_int_equal(parsed("25%", 80 * GIB), 20 * GIB);
    assert_int_equal(parsed("12.5 %", 800), 100);
    assert_int_equal(parsed("100%", 800), 800);
    assert_int_equal(parsed("0%", 800), 0);
}

static void what_is_not_a_size_is_refused(void **state)
{
    const char *const texts[] = {"",    " ",   "G",    "%",   "-1G",  "+1G", "1e3",  "0x10",  "inf",
                                 "nan", "1,5", "101%", "65P", "8Gii", "8iB", "8GBs", "1.2.3", "8X"};
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        char message[80];
        snprintf(message, sizeof message, "'%s' is not a size; write it like 512MiB, 8G or 25%%",
                 texts[index]);
        assert_fails(amount_parse(texts[index], &(struct amount){0}, &error), ERROR_INVALID,
                     message);
    }
}

static void sizes_are_shown_in_the_largest_unit_that_fits(void **state)
{
    assert_string_equal(size_text(0).text, "0 B");
    assert_string_equal(size_text(1023).text, "1023 B");
    assert_string_equal(size_text(KIB).text, "1.0 KiB");
    assert_string_equal(size_text(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(size_text(UINT64_MAX).text, "16384.0 PiB");
}

static void scaling_stops_at_the_limit(void **state)
{
    uint64_t size = SIZE_LIMIT / 2;
    assert_true(size_scale(&size, 2));
    assert_int_equal(size, SIZE_LIMIT);
    assert_false(size_scale(&size, 2));
    assert_false(size_scale(&(uint64_t){4 * GIB}, 4 * GIB));
}

static void assert_shown_as(const char *text, size_t size, const char *expected)
{
    char *shown = malloc(size);
    text_printable(shown, size, text);
    assert_string_equal(shown, expected);
    free(shown);
}

static void text_of_any_script_stays_as_it_is(void **state)
{
    assert_shown_as("", 1, "");
    assert_shown_as("a b/é/猫/🐈.jpg", 64, "a b/é/猫/🐈.jpg");
}

static void control_characters_are_escaped(void **state)
{
    assert_shown_as("a\nb\t\x1b[2J\x7f", 64, "a\\x0ab\\x09\\x1b[2J\\x7f");
    assert_shown_as("\xc2\x9b", 64, "\\xc2\\x9b");
}

static void bytes_that_are_not_utf8_are_escaped(void **state)
{
    assert_shown_as("caf\xe9.jpg", 64, "caf\\xe9.jpg");
    assert_shown_as("\xe7\x8c", 64, "\\xe7\\x8c");
    assert_shown_as("\xc0\xaf", 64, "\\xc0\\xaf");
    assert_shown_as("\xed\xa0\x80", 64, "\\xed\\xa0\\x80");
    assert_shown_as("\xf4\x90\x80\x80", 64, "\\xf4\\x90\\x80\\x80");
}

static void text_is_cut_between_characters(void **state)
{
    assert_shown_as("a猫", 5, "a猫");
    assert_shown_as("a猫", 4, "a");
    assert_shown_as("a\n", 6, "a\\x0a");
    assert_shown_as("a\n", 5, "a");
}

static void a_long_prefix_leaves_room_for_the_cause(void **state)
{
    error_set_system(&error, ENOENT, "cannot read the file");
    error_prefix(&error, "%5000s", "path");
    assert_string_equal(strchr(error.message, ':'),
                        ": cannot read the file: No such file or directory");
    assert_int_equal(error.code, ERROR_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_unit_is_a_power_of_1024),
        cmocka_unit_test(a_share_is_of_a_total_that_comes_later),
        cmocka_unit_test(what_is_not_a_size_is_refused),
        cmocka_unit_test(sizes_are_shown_in_the_largest_unit_that_fits),
        cmocka_unit_test(scaling_stops_at_the_limit),
        cmocka_unit_test(text_of_any_script_stays_as_it_is),
        cmocka_unit_test(control_characters_are_escaped),
        cmocka_unit_test(bytes_that_are_not_utf8_are_escaped),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(a_long_prefix_leaves_room_for_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
