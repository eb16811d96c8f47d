#include "daemon/codecs/images/jpeg_skipper.h"

#include "kernels/host/kernels.h"

/*
 * A stride is all the codes that lie within a window, with their values; the last value may reach
 * past it. Its low bits count the bits, and the rest the coefficients, so strides add up.
 */
enum {
    LENGTH_BITS = 6,
    LENGTH_MASK = (1 << LENGTH_BITS) - 1,
    ENDS_BLOCK = 512, /* more coefficients than a window's codes can have */
    NO_STRIDE = 64 << LENGTH_BITS,
};

/* ---- Tables ---- */

/* Each width of window has its table, at 1 << width, made from a code and a narrower one. */
KERNEL_INLINE void enter_code(uint16_t *tables, uint32_t width, struct jpeg_code code)
{
    uint16_t *restrict range = tables + (1U << width) + (code.first >> (JPEG_WINDOW_BITS - width));
    uint32_t count = 1U << (width - code.length);
    uint32_t length = code.length + (code.symbol & 15);
    bool ends_block = code.symbol == JPEG_END_OF_BLOCK;
    uint32_t advance = ends_block ? ENDS_BLOCK : (code.symbol >> 4) + 1;
    uint16_t stride = (uint16_t)(advance << LENGTH_BITS | length);

    uint32_t rest_count = ends_block || length > width ? 1 : 1U << (width - length);
    const uint16_t *restrict rest = tables + rest_count;
    if (rest_count == 1) {
        for (uint32_t index = 0; index < count; index++) {
            range[index] = stride;
        }
        return;
    }
    for (; count; count -= rest_count, range += rest_count) {
        for (uint32_t index = 0; index < rest_count; index++) {
            range[index] = stride + rest[index];
        }
    }
}

VECTORIZED static void fill_strides(uint16_t *strides, const struct jpeg_huffman *huffman)
{
    struct jpeg_code codes[256];
    size_t count = 0;
    for (struct jpeg_code code = jpeg_code_at(huffman, 0); code.length && count < 256;
         code = jpeg_code_after(huffman, code)) {
        codes[count] = code;
        count += code.symbol == JPEG_END_OF_BLOCK || jpeg_is_coefficient(code.symbol);
    }
    uint16_t tables[2 * JPEG_WINDOW_SIZE] = {0};
    for (uint32_t width = 1; width <= JPEG_WINDOW_BITS; width++) {
        for (size_t index = 0; index < count && codes[index].length <= width; index++) {
            enter_code(tables, width, codes[index]);
        }
    }
    for (size_t window = 0; window < JPEG_WINDOW_SIZE; window++) {
        uint16_t stride = tables[JPEG_WINDOW_SIZE + window];
        strides[window] = stride ? stride : NO_STRIDE;
    }
}

void jpeg_skipper_initialize(struct jpeg_skipper *skipper, const struct jpeg_tables *tables)
{
    skipper->tables = tables;
    jpeg_lookup_fill(&skipper->lookup, tables);
    fill_strides(skipper->strides[0], &tables->huffman[2]);
    fill_strides(skipper->strides[1], &tables->huffman[3]);
}

/* ---- Blocks ---- */

/* Takes strides while they stay short of the block's last coefficient. Returns the next one. */
KERNEL_INLINE uint32_t take_strides(struct jpeg_reader *reader, const uint16_t *strides,
                                    uint32_t *place)
{
    jpeg_reader_top_up(reader);
    uint32_t stride = strides[jpeg_reader_window(reader)];
    while (*place + (stride >> LENGTH_BITS) < 63) {
        *place += stride >> LENGTH_BITS;
        jpeg_reader_skip(reader, stride & LENGTH_MASK);
        /* A window is still there, so the look need not wait for the word. */
        stride = strides[jpeg_reader_window(reader)];
        jpeg_reader_top_up(reader);
    }
    return stride;
}

KERNEL_INLINE bool skip_coefficients(const struct jpeg_skipper *skipper, struct jpeg_reader *reader,
                                     uint32_t table)
{
    uint32_t place = 0; /* of the last coefficient that was passed */
    while (place < 63) {
        uint32_t stride = take_strides(reader, skipper->strides[table - 2], &place);
        uint32_t reached = place + (stride >> LENGTH_BITS);
        if (reached == 63 || reached - ENDS_BLOCK < 63) {
            jpeg_reader_skip(reader, stride & LENGTH_MASK);
            return true;
        }
        /* The code is long or wrong, or the stride runs on into the next block. */
        uint32_t symbol = jpeg_read_symbol(reader, skipper->tables, &skipper->lookup, table);
        if (!jpeg_is_coefficient(symbol)) {
            return symbol == JPEG_END_OF_BLOCK;
        }
        jpeg_reader_skip(reader, symbol & 15);
        place += (symbol >> 4) + 1;
    }
    return place == 63;
}

SHIFTS_BITS static bool skip_mcus(const struct jpeg_skipper *skipper, const struct picture picture,
                                  int32_t count, struct jpeg_reader *saved, int16_t predictors[3])
{
    const struct jpeg_tables *tables = skipper->tables;
    struct jpeg_reader reader = *saved;
    while (count--) {
        for (int32_t block = 0; block < jpeg_mcu_blocks(&picture); block++) {
            int32_t component = jpeg_block_component(&picture, block);
            jpeg_reader_top_up(&reader);
            uint32_t symbol =
                jpeg_read_symbol(&reader, tables, &skipper->lookup, tables->dc_table[component]);
            int32_t predictor = predictors[component] + jpeg_read_value(&reader, symbol);
            predictors[component] = (int16_t)predictor;
            if (symbol > JPEG_DC_SIZE_MAX || predictor != predictors[component] ||
                !skip_coefficients(skipper, &reader, tables->ac_table[component])) {
                return false;
            }
        }
    }
    *saved = reader;
    return true;
}

bool jpeg_skip_mcus(const struct jpeg_skipper *skipper, const struct picture *picture,
                    int32_t count, struct jpeg_reader *reader, int16_t predictors[3])
{
    return skip_mcus(skipper, *picture, count, reader, predictors);
}
