/*
 * The inverse DCT: the integer one of Loeffler, Ligtenberg and Moschytz, with the constants and
 * rounding that make its results equal to libjpeg-turbo's, and so Pillow's, bit for bit.
 */
#pragma once

#include "kernels/portable.h"

/* For each coefficient in coded order, its place in the block. */
#define JPEG_ZIGZAG                                                                               \
    {                                                                                             \
        0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34,   \
            27, 20, 13, 6, 7, 14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, \
            44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63                \
    }

enum {
    IDCT_CONSTANT_BITS = 13,
    IDCT_CARRIED_BITS = 2, /* of extra precision between the two passes */
    IDCT_COLUMN_SHIFT = IDCT_CONSTANT_BITS - IDCT_CARRIED_BITS,
    IDCT_ROW_SHIFT = IDCT_CONSTANT_BITS + IDCT_CARRIED_BITS + 3,
};

KERNEL_INLINE uint32_t idct_descale(uint32_t value, int32_t shift)
{
    return (uint32_t)((int32_t)value >> shift);
}

/*
 * One row or column, in place, with `level` added to the results. Unsigned, so that the
 * coefficients of a hostile file only wrap.
 */
KERNEL_INLINE void idct_line(uint32_t *line, size_t stride, int32_t shift, uint32_t level)
{
    uint32_t bias = (level << shift) + (1U << (shift - 1));
    uint32_t sum = ((line[0] + line[4 * stride]) << IDCT_CONSTANT_BITS) + bias;
    uint32_t difference = ((line[0] - line[4 * stride]) << IDCT_CONSTANT_BITS) + bias;
    uint32_t rotation = (line[2 * stride] + line[6 * stride]) * 4433;
    uint32_t outer = rotation + line[2 * stride] * 6270;
    uint32_t inner = rotation - line[6 * stride] * 15137;
    const uint32_t even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};

    uint32_t one = line[stride];
    uint32_t three = line[3 * stride];
    uint32_t five = line[5 * stride];
    uint32_t seven = line[7 * stride];
    uint32_t all = (one + three + five + seven) * 9633;
    uint32_t one_seven = (one + seven) * 7373;
    uint32_t three_five = (three + five) * 20995;
    uint32_t three_seven = all - (three + seven) * 16069;
    uint32_t one_five = all - (one + five) * 3196;
    const uint32_t odd[4] = {
        one * 12299 - one_seven + one_five,
        three * 25172 - three_five + three_seven,
        five * 16819 - three_five + one_five,
        seven * 2446 - one_seven + three_seven,
    };

    UNROLL
    for (size_t index = 0; index < 4; index++) {
        line[index * stride] = idct_descale(even[index] + odd[index], shift);
        line[(7 - index) * stride] = idct_descale(even[index] - odd[index], shift);
    }
}

KERNEL_INLINE void idct_column(uint32_t *column, size_t stride)
{
    idct_line(column, stride, IDCT_COLUMN_SHIFT, 0);
}

KERNEL_INLINE uint32_t pack_samples(const uint32_t values[4])
{
    return pack_bytes((int32_t)values[0], (int32_t)values[1], (int32_t)values[2],
                      (int32_t)values[3]);
}

/* After the columns. The row's eight samples come as two words. */
KERNEL_INLINE void idct_row(uint32_t row[8], uint32_t samples[2])
{
    idct_line(row, 1, IDCT_ROW_SHIFT, 128);
    samples[0] = pack_samples(row);
    samples[1] = pack_samples(row + 4);
}
