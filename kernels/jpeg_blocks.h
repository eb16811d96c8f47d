/*
 * Decodes one run of an indexed JPEG into a job's planes. The inverse DCT is the integer one of
 * Loeffler, Ligtenberg and Moschytz, with the constants and rounding that make its results equal
 * to libjpeg-turbo's, and so Pillow's, bit for bit.
 */
#pragma once

#include "kernels/jpeg_huffman.h"

/* For each coefficient in coded order, its place in the block. */
#define JPEG_ZIGZAG                                                                               \
    {                                                                                             \
        0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34,   \
            27, 20, 13, 6, 7, 14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, \
            44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63                \
    }

/* What the runs of one image share. On the GPU it is in shared memory. */
struct jpeg_decoder {
    struct jpeg_tables tables;
    struct jpeg_lookup lookup;
    uint8_t zigzag[64];
};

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
    return clamp_to_byte((int32_t)values[0]) | clamp_to_byte((int32_t)values[1]) << 8 |
           clamp_to_byte((int32_t)values[2]) << 16 | clamp_to_byte((int32_t)values[3]) << 24;
}

/* After the columns. The row's eight samples come as two words. */
KERNEL_INLINE void idct_row(uint32_t row[8], uint32_t samples[2])
{
    idct_line(row, 1, IDCT_ROW_SHIFT, 128);
    samples[0] = pack_samples(row);
    samples[1] = pack_samples(row + 4);
}

/* Turns a block's coefficients into samples, and leaves them zero for the next block. */
KERNEL_INLINE void jpeg_transform_block(int16_t *coefficients, size_t stride,
                                        const uint16_t *quantization, uint8_t *target, size_t pitch)
{
    uint32_t block[64];
    UNROLL
    for (size_t index = 0; index < 64; index++) {
        block[index] = (uint32_t)coefficients[index * stride] * quantization[index];
        coefficients[index * stride] = 0;
    }
    UNROLL
    for (size_t column = 0; column < 8; column++) {
        idct_column(block + column, 8);
    }
    UNROLL
    for (size_t row = 0; row < 8; row++) {
        uint32_t samples[2];
        idct_row(block + 8 * row, samples);
        *(uint64_t *)(target + row * pitch) = samples[0] | (uint64_t)samples[1] << 32;
    }
}

KERNEL_INLINE void jpeg_read_ac(struct jpeg_reader *reader, const struct jpeg_decoder *decoder,
                                uint32_t table, int16_t *coefficients, size_t stride)
{
    for (uint32_t place = 1; place < 64; place++) {
        uint32_t symbol = jpeg_read_symbol(reader, &decoder->tables, &decoder->lookup, table);
        if (symbol == JPEG_END_OF_BLOCK) {
            break;
        }
        place += symbol >> 4;
        coefficients[decoder->zigzag[place & 63] * stride] =
            (int16_t)jpeg_read_value(reader, symbol);
    }
}

/*
 * Decodes the job's run number `run`. `coefficients` is room for one block, `stride` apart, which
 * must be zero and is left so.
 */
KERNEL_INLINE void jpeg_decode_run(const struct jpeg_job *job, const struct jpeg_decoder *decoder,
                                   int32_t run, int16_t *coefficients, size_t stride)
{
    const struct picture *picture = &job->picture;
    const struct jpeg_tables *tables = &decoder->tables;
    int32_t row = run / job->runs.width;
    int32_t column = run % job->runs.width;

    const struct jpeg_entry entry = jpeg_job_entry(job, column, row);
    struct jpeg_reader reader = jpeg_reader_at(job->words, job->word_count, entry.bit);

    /* Three names, not an array: indexing one would move it out of a GPU's registers. */
    int32_t luma = entry.predictors[0];
    int32_t blue = entry.predictors[1];
    int32_t red = entry.predictors[2];

    int32_t mcus = jpeg_run_mcus(picture, job->runs.x + column);
    for (int32_t mcu = 0; mcu < mcus; mcu++) {
        for (int32_t block = 0; block < jpeg_mcu_blocks(picture); block++) {
            int32_t component = jpeg_block_component(picture, block);
            uint32_t dc_table = tables->dc_table[component] % JPEG_HUFFMAN_TABLES;
            uint32_t ac_table = tables->ac_table[component] % JPEG_HUFFMAN_TABLES;

            uint32_t symbol = jpeg_read_symbol(&reader, tables, &decoder->lookup, dc_table);
            int32_t change = jpeg_read_value(&reader, symbol);
            luma += component == 0 ? change : 0;
            blue += component == 1 ? change : 0;
            red += component == 2 ? change : 0;
            coefficients[0] = (int16_t)(component == 0 ? luma : component == 1 ? blue : red);
            jpeg_read_ac(&reader, decoder, ac_table, coefficients, stride);

            int32_t x = column * JPEG_RUN_MCUS + mcu;
            int32_t y = row;
            if (component == 0) {
                x = x * picture->luma_across + (block & (picture->luma_across - 1));
                y = y * picture->luma_down + (block >> (picture->luma_across - 1));
            }
            int32_t pitch = jpeg_plane_pitch(job, component);
            int32_t offset = jpeg_plane_offset(job, component) + 8 * (y * pitch + x);
            jpeg_transform_block(coefficients, stride, tables->quantization[component],
                                 job->planes + offset, (size_t)pitch);
        }
    }
}
