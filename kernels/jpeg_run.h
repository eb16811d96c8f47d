/* What one GPU thread does to decode a run of an indexed JPEG into a job's planes. */
#pragma once

#include "kernels/jpeg_idct.h"
#include "kernels/jpeg_planes.h"
#include "kernels/jpeg_stream.h"

/* What the runs of one image share. On the GPU it is in shared memory. */
struct jpeg_decoder {
    uint32_t quantization[3][64]; /* as words, which need no unpacking */
    struct jpeg_codebook codebook;
};

/* Given the codebook's tables. Threads share the work as in jpeg_codebook_fill. */
KERNEL_INLINE void jpeg_decoder_fill(struct jpeg_decoder *decoder, int32_t first, int32_t stride)
{
    jpeg_codebook_fill(&decoder->codebook, first, stride);
    for (int32_t index = first; index < 3 * 64; index += stride) {
        decoder->quantization[index / 64][index % 64] =
            decoder->codebook.tables.quantization[index / 64][index % 64];
    }
}

/* Turns coefficients in coded order into samples, and leaves them zero for the next block. */
KERNEL_INLINE void jpeg_transform_block(int16_t *coefficients, size_t stride,
                                        const uint32_t *quantization, uint8_t *target)
{
    const uint8_t zigzag[64] = JPEG_ZIGZAG;
    uint32_t block[64];
    UNROLL
    for (size_t place = 0; place < 64; place++) {
        block[zigzag[place]] = (uint32_t)coefficients[place * stride] * quantization[zigzag[place]];
        coefficients[place * stride] = 0;
    }
    UNROLL
    for (size_t column = 0; column < 8; column++) {
        idct_column(block + column, 8);
    }
    UNROLL
    for (size_t row = 0; row < 8; row += 2) {
        uint32_t samples[4];
        idct_row(block + 8 * row, samples);
        idct_row(block + 8 * row + 8, samples + 2);
        stream_four_words(target + 8 * row, samples);
    }
}

KERNEL_INLINE void jpeg_read_ac(struct jpeg_stream *stream, const struct jpeg_codebook *codebook,
                                uint32_t table, int16_t *coefficients, size_t stride)
{
    for (uint32_t place = 0; place < 63;) {
        const struct jpeg_coefficient coefficient = jpeg_stream_read(stream, codebook, table);
        place += coefficient.advance;
        if (place < 64) {
            coefficients[place * stride] = (int16_t)coefficient.value;
        }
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
    const struct jpeg_codebook *codebook = &decoder->codebook;
    int32_t row = run / job->runs.width;
    int32_t column = run % job->runs.width;

    const struct jpeg_entry entry = jpeg_job_entry(job, column, row);
    struct jpeg_stream stream = jpeg_stream_at(job->words, job->word_count, entry.bit);
    prefetch(jpeg_stream_word(&stream, 10));

    /* Three names, not an array: indexing one would move it out of a GPU's registers. */
    int32_t luma = entry.predictors[0];
    int32_t blue = entry.predictors[1];
    int32_t red = entry.predictors[2];

    int32_t mcus = jpeg_run_mcus(picture, job->runs.x + column);
    for (int32_t mcu = 0; mcu < mcus; mcu++) {
        for (int32_t block = 0; block < jpeg_mcu_blocks(picture); block++) {
            int32_t component = jpeg_block_component(picture, block);
            uint32_t dc_table = codebook->tables.dc_table[component] % JPEG_HUFFMAN_TABLES;
            uint32_t ac_table = codebook->tables.ac_table[component] % JPEG_HUFFMAN_TABLES;

            int32_t change = jpeg_stream_read(&stream, codebook, dc_table).value;
            luma += component == 0 ? change : 0;
            blue += component == 1 ? change : 0;
            red += component == 2 ? change : 0;
            coefficients[0] = (int16_t)(component == 0 ? luma : component == 1 ? blue : red);
            jpeg_read_ac(&stream, codebook, ac_table, coefficients, stride);

            /* A miss would stall the whole warp, so the next bits come during the transform. */
            prefetch(jpeg_stream_word(&stream, 10));
            prefetch(jpeg_stream_word(&stream, 18));

            int32_t x = column * JPEG_RUN_MCUS + mcu;
            int32_t y = row;
            if (component == 0) {
                x = x * picture->luma_across + (block & (picture->luma_across - 1));
                y = y * picture->luma_down + (block >> (picture->luma_across - 1));
            }
            int32_t offset = jpeg_row_offset(jpeg_plane_pitch(job, component), 8 * y) +
                             jpeg_column_offset(8 * x);
            jpeg_transform_block(coefficients, stride, decoder->quantization[component],
                                 job->planes + jpeg_plane_offset(job, component) + offset);
        }
    }
}
