/* cmocka, and what most tests of the inner layers need beside it. Include it after the product. */
#pragma once

#include "base/memory.h"
#include "base/size.h"
#include "kernels/mix.h"

#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static struct error error;

/* For a call that was given `&error`. The abort tells analysers that a failure ends the test. */
#define assert_succeeds(call)              \
    do {                                   \
        if (!(call)) {                     \
            fail_msg("%s", error.message); \
            abort();                       \
        }                                  \
    } while (0)

#define assert_fails(call, expected_code, expected_message)   \
    do {                                                      \
        assert_false(call);                                   \
        assert_string_equal(error.message, expected_message); \
        assert_int_equal(error.code, expected_code);          \
    } while (0)

/* From `lowest` to `highest`, inclusive. The numbers are the same in every run. */
static inline int32_t draw(int32_t lowest, int32_t highest)
{
    static uint64_t counter;
    return lowest + (int32_t)(mix_in(0, counter++) % (uint64_t)(highest - lowest + 1));
}

static inline size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_succeeds(folder);
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}
