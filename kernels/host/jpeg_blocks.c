/*
 * Decodes a stretch of runs at a time: first all of its coefficients, and then their transforms,
 * with neighbouring blocks in the lanes of a vector.
 */
#include "kernels/host/jpeg_bits.h"
#include "kernels/host/kernels.h"
#include "kernels/jpeg_idct.h"

enum {
    STRIP_BLOCKS = 8,
    STRETCH_RUNS = STRIP_BLOCKS / JPEG_RUN_MCUS,
    STRIPS_MAX = 6, /* as many as an MCU has blocks */
    PAST_THE_BLOCK = 64,
};

/* Blocks that lie side by side in a plane, in coded order, with room for what ends a block. */
struct strip {
    _Alignas(32) int32_t coefficients[2 * PAST_THE_BLOCK][STRIP_BLOCKS];
};

/* An AC code with its value. The length is 0 if they do not both fit in the window. */
struct shortcut {
    uint8_t length;
    uint8_t advance;
    int16_t value;
};

struct host_decoder {
    struct jpeg_tables tables;
    struct jpeg_lookup lookup;
    struct shortcut shortcuts[2][JPEG_WINDOW_SIZE];
    uint8_t coded_places[64]; /* of a block's coefficients, row by row */
    uint32_t quantization[3][64];
    struct strip strips[STRIPS_MAX];
};

/* ---- Tables ---- */

KERNEL_INLINE void fill_shortcuts(struct shortcut *shortcuts, const struct jpeg_huffman *huffman)
{
    for (struct jpeg_code code = jpeg_code_at(huffman, 0); code.length;
         code = jpeg_code_after(huffman, code)) {
        uint32_t length = code.length + (code.symbol & 15);
        uint32_t end = code.first + (JPEG_WINDOW_SIZE >> code.length);
        for (uint32_t window = code.first; length <= JPEG_WINDOW_BITS && window < end; window++) {
            struct jpeg_reader rest = {.bits = (uint64_t)window << (64 - JPEG_WINDOW_BITS)};
            jpeg_reader_skip(&rest, code.length);
            shortcuts[window] =
                (struct shortcut){(uint8_t)length, (uint8_t)jpeg_advance(code.symbol),
                                  (int16_t)jpeg_read_value(&rest, code.symbol)};
        }
    }
}

VECTORIZED static void prepare(struct host_decoder *decoder, const struct jpeg_tables *tables)
{
    static const uint8_t zigzag[64] = JPEG_ZIGZAG;
    memset(decoder, 0, sizeof *decoder);
    decoder->tables = *tables;
    jpeg_lookup_fill(&decoder->lookup, &decoder->tables);
    fill_shortcuts(decoder->shortcuts[0], &decoder->tables.huffman[2]);
    fill_shortcuts(decoder->shortcuts[1], &decoder->tables.huffman[3]);
    for (uint8_t place = 0; place < 64; place++) {
        decoder->coded_places[zigzag[place]] = place;
        for (size_t component = 0; component < 3; component++) {
            decoder->quantization[component][place] = tables->quantization[component][place];
        }
    }
}

/* ---- Coefficients ---- */

/* Returns the coefficient's place. Where the window holds it, this takes no more bits than that. */
KERNEL_INLINE size_t read_coefficient(struct jpeg_reader *reader,
                                      const struct host_decoder *decoder, size_t table,
                                      size_t place, int32_t *block)
{
    const struct shortcut *shortcut = &decoder->shortcuts[table][jpeg_reader_window(reader)];
    int32_t value = shortcut->value;
    if (__builtin_expect(shortcut->length, 1)) {
        jpeg_reader_skip(reader, shortcut->length);
        place += shortcut->advance;
    } else {
        jpeg_reader_top_up(reader);
        uint32_t symbol =
            jpeg_read_symbol(reader, &decoder->tables, &decoder->lookup, 2 + (uint32_t)table);
        value = jpeg_read_value(reader, symbol);
        place += jpeg_advance(symbol);
        jpeg_reader_top_up(reader);
    }
    block[place * STRIP_BLOCKS] = value;
    return place;
}

KERNEL_INLINE void read_block(struct jpeg_reader *reader, const struct host_decoder *decoder,
                              int32_t component, int16_t *predictor, int32_t *block)
{
    const struct jpeg_tables *tables = &decoder->tables;
    jpeg_reader_top_up(reader);
    uint32_t symbol =
        jpeg_read_symbol(reader, tables, &decoder->lookup, tables->dc_table[component] % 2);
    *predictor = (int16_t)(*predictor + jpeg_read_value(reader, symbol));
    block[0] = *predictor;

    size_t table = tables->ac_table[component] % 2;
    for (size_t place = 0; place < 63;) {
        jpeg_reader_top_up(reader);
        place = read_coefficient(reader, decoder, table, place, block);
        if (place < 63) {
            place = read_coefficient(reader, decoder, table, place, block);
        }
    }
}

/* A stretch's luma comes first among its strips, row by row, and then Cb and Cr. */
SHIFTS_BITS static void read_run(const struct jpeg_job *job, struct host_decoder *decoder,
                                 int32_t column, int32_t row)
{
    const struct picture picture = job->picture;
    struct jpeg_entry entry = jpeg_job_entry(job, column, row);
    struct jpeg_reader reader = jpeg_reader_at(job->words, job->word_count, entry.bit);

    int32_t first = column % STRETCH_RUNS * JPEG_RUN_MCUS;
    int32_t wanted = jpeg_job_mcus_across(job) - (job->runs.x + column) * JPEG_RUN_MCUS;
    int32_t end = first + lesser(wanted, JPEG_RUN_MCUS);
    for (int32_t mcu = first; mcu < end; mcu++) {
        for (int32_t block = 0; block < jpeg_mcu_blocks(&picture); block++) {
            int32_t component = jpeg_block_component(&picture, block);
            int32_t across = component ? 1 : picture.luma_across;
            int32_t right = block & (across - 1);
            int32_t x = mcu * across + right;
            struct strip *strip = &decoder->strips[block - right + x / STRIP_BLOCKS];
            read_block(&reader, decoder, component, &entry.predictors[component],
                       (int32_t *)strip->coefficients + x % STRIP_BLOCKS);
        }
    }
}

/* ---- Samples ---- */

KERNEL_INLINE void transform_columns(const struct strip *strip, const uint8_t *coded_places,
                                     const uint32_t *quantization,
                                     uint32_t blocks[restrict 8][8][STRIP_BLOCKS])
{
    for (size_t column = 0; column < 8; column++) {
        const int32_t *coefficients[8];
        UNROLL
        for (size_t row = 0; row < 8; row++) {
            coefficients[row] = strip->coefficients[coded_places[8 * row + column]];
        }
        ACROSS_LANES
        for (size_t block = 0; block < STRIP_BLOCKS; block++) {
            uint32_t line[8];
            UNROLL
            for (size_t row = 0; row < 8; row++) {
                line[row] = (uint32_t)coefficients[row][block] * quantization[8 * row + column];
            }
            idct_column(line, 1);
            UNROLL
            for (size_t row = 0; row < 8; row++) {
                blocks[row][column][block] = line[row];
            }
        }
    }
}

/* Writes the strip's first half, or all of it, and leaves it zero. */
VECTORIZED static void transform_strip(struct strip *strip, const uint8_t *coded_places,
                                       const uint32_t *quantization, uint8_t *target, size_t pitch,
                                       bool is_whole)
{
    uint32_t blocks[8][8][STRIP_BLOCKS];
    transform_columns(strip, coded_places, quantization, blocks);
    memset(strip->coefficients, 0, sizeof blocks);

    for (size_t row = 0; row < 8; row++) {
        uint32_t samples[STRIP_BLOCKS][2];
        ACROSS_LANES
        for (size_t block = 0; block < STRIP_BLOCKS; block++) {
            uint32_t line[8];
            UNROLL
            for (size_t column = 0; column < 8; column++) {
                line[column] = blocks[row][column][block];
            }
            idct_row(line, samples[block]);
        }
        const size_t half = sizeof samples / 2;
        memcpy(target + row * pitch, samples, half);
        if (is_whole) {
            memcpy(target + row * pitch + half, samples[STRIP_BLOCKS / 2], half);
        }
    }
}

static void transform_stretch(const struct jpeg_job *job, struct host_decoder *decoder,
                              int32_t column, int32_t row)
{
    const struct picture *picture = &job->picture;
    for (int32_t index = 0; index < jpeg_mcu_blocks(picture); index++) {
        int32_t component = jpeg_block_component(picture, index);
        int32_t across = component ? 1 : picture->luma_across;
        int32_t pitch = jpeg_plane_pitch(job, component);
        int32_t x = 8 * (column * JPEG_RUN_MCUS * across + index % across * STRIP_BLOCKS);
        int32_t y = 8 * (component ? row : row * picture->luma_down + index / across);
        if (x < pitch) {
            transform_strip(&decoder->strips[index], decoder->coded_places,
                            decoder->quantization[component],
                            job->planes + jpeg_plane_offset(job, component) + y * pitch + x,
                            (size_t)pitch, x + 8 * STRIP_BLOCKS <= pitch);
        }
    }
}

void host_jpeg_blocks(const struct jpeg_job *job)
{
    struct host_decoder decoder;
    prepare(&decoder, job->tables);
    for (int32_t row = 0; row < job->runs.height; row++) {
        for (int32_t first = 0; first < job->runs.width; first += STRETCH_RUNS) {
            int32_t end = lesser(first + STRETCH_RUNS, job->runs.width);
            for (int32_t column = first; column < end; column++) {
                read_run(job, &decoder, column, row);
            }
            transform_stretch(job, &decoder, first, row);
        }
    }
}
