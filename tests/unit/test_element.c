/*
 * Rounding can go wrong only where its result changes. So each narrow value is tried, with the
 * midpoint to the next and the floats on either side of that.
 */
#include "kernels/element.h"

#include "tests/unit/testing.h"

#include <float.h>

enum {
    SIGN = 0x8000
};

struct narrow_type {
    enum dtype dtype;
    int fraction_bits;
    int bias;
    uint16_t infinity;
};

union element {
    uint16_t bits;
    double room_for_any_type;
};

static struct narrow_type float16 = {DTYPE_FLOAT16, 10, 15, 0x7c00};
static struct narrow_type bfloat16 = {DTYPE_BFLOAT16, 7, 127, 0x7f80};

/* By the definition. Infinity comes out as the power of two in whose place it stands. */
static double value_of(const struct narrow_type *type, uint32_t bits)
{
    int exponent = (int)(bits >> type->fraction_bits);
    double fraction = ldexp(bits & ((1U << type->fraction_bits) - 1), -type->fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - type->bias) : ldexp(fraction, 1 - type->bias);
}

static float widened(const struct narrow_type *type, uint32_t bits)
{
    const union element element = {(uint16_t)bits};
    return load_float(type->dtype, &element, 0);
}

static uint16_t narrowed(const struct narrow_type *type, float value)
{
    union element element = {0};
    store_float(type->dtype, &element, 0, value);
    return element.bits;
}

static void assert_narrows_to(const struct narrow_type *type, float value, uint32_t bits)
{
    assert_int_equal(narrowed(type, value), bits);
    assert_int_equal(narrowed(type, -value), bits | SIGN);
}

static void every_value_widens_exactly(void **state)
{
    const struct narrow_type *type = *state;
    for (uint32_t bits = 0; bits <= type->infinity; bits++) {
        float value = bits == type->infinity ? INFINITY : (float)value_of(type, bits);
        assert_int_equal(bits_of_float(widened(type, bits)), bits_of_float(value));
        assert_int_equal(bits_of_float(widened(type, bits | SIGN)), bits_of_float(-value));
    }
}

static void narrowing_rounds_to_nearest_and_ties_to_even(void **state)
{
    const struct narrow_type *type = *state;
    for (uint32_t bits = 0; bits < type->infinity; bits++) {
        float midpoint = (float)((value_of(type, bits) + value_of(type, bits + 1)) / 2);
        assert_narrows_to(type, (float)value_of(type, bits), bits);
        assert_narrows_to(type, nextafterf(midpoint, 0), bits);
        assert_narrows_to(type, midpoint, bits + bits % 2);
        assert_narrows_to(type, nextafterf(midpoint, INFINITY), bits + 1);
    }
    assert_narrows_to(type, FLT_TRUE_MIN, 0);
    assert_narrows_to(type, FLT_MAX, type->infinity);
    assert_narrows_to(type, INFINITY, type->infinity);
}

static void a_nan_stays_a_nan(void **state)
{
    const struct narrow_type *type = *state;
    for (uint32_t bits = type->infinity + 1U; bits < SIGN; bits++) {
        assert_true(isnan(widened(type, bits)) && isnan(widened(type, bits | SIGN)));
    }
    const uint32_t nans[] = {0x7f800001, 0x7fc00000, 0x7fffffff, 0xff800001, 0xffffffff};
    for (size_t index = 0; index < COUNT_OF(nans); index++) {
        assert_true(isnan(widened(type, narrowed(type, float_of_bits(nans[index])))));
    }
}

static void floats_truncate_and_saturate_into_integers(void **state)
{
    assert_int_equal(integer_from_double(DTYPE_INT8, -1.9), -1);
    assert_int_equal(integer_from_double(DTYPE_INT8, -129), INT8_MIN);
    assert_int_equal(integer_from_double(DTYPE_UINT8, 256), UINT8_MAX);
    assert_int_equal(integer_from_double(DTYPE_UINT64, -1), 0);
    assert_int_equal(integer_from_double(DTYPE_UINT64, INFINITY), UINT64_MAX);
    assert_int_equal(integer_from_double(DTYPE_INT64, 0x1p63), INT64_MAX);
    assert_int_equal(integer_from_double(DTYPE_INT64, -INFINITY), INT64_MIN);
    assert_int_equal(integer_from_double(DTYPE_INT32, NAN), 0);
    assert_int_equal(integer_from_double(DTYPE_BOOL, 0.1), 1);
}

#define TEST_ON(type, name)                           \
    {                                                 \
#name " in " #type, name, NULL, NULL, &(type) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON(float16, every_value_widens_exactly),
        TEST_ON(bfloat16, every_value_widens_exactly),
        TEST_ON(float16, narrowing_rounds_to_nearest_and_ties_to_even),
        TEST_ON(bfloat16, narrowing_rounds_to_nearest_and_ties_to_even),
        TEST_ON(float16, a_nan_stays_a_nan),
        TEST_ON(bfloat16, a_nan_stays_a_nan),
        cmocka_unit_test(floats_truncate_and_saturate_into_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
