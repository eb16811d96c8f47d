/*
 * What JPEG's entropy-coded data means. A GPU reads it with jpeg_stream.h and a CPU with
 * host/jpeg_reader.h. Whatever the bits and tables hold, both stay in bounds.
 */
#pragma once

#include "kernels/jpeg_index.h"

enum {
    JPEG_END_OF_BLOCK = 0x00,
    JPEG_SIXTEEN_ZEROS = 0xf0,
    JPEG_BAD_CODE = 0xff, /* no valid file of 8 bits has this symbol */
};

/* The largest value sizes in a file of 8 bits. */
enum {
    JPEG_DC_SIZE_MAX = 11,
    JPEG_AC_SIZE_MAX = 10,
};

/* A symbol is a run of zeros in its high four bits and the size of a value in its low four. */
KERNEL_INLINE uint32_t jpeg_advance(uint32_t symbol)
{
    return symbol == JPEG_END_OF_BLOCK ? 64 : (symbol >> 4) + 1;
}

/* Whether an AC symbol is valid and does not end its block. */
KERNEL_INLINE bool jpeg_is_coefficient(uint32_t symbol)
{
    uint32_t size = symbol & 15;
    return size ? size <= JPEG_AC_SIZE_MAX : symbol == JPEG_SIXTEEN_ZEROS;
}

/* Finds the code that begins sixteen `bits`: its length above its symbol, or 0. */
KERNEL_INLINE uint32_t jpeg_search_code(const struct jpeg_huffman *huffman, int32_t bits,
                                        int32_t shortest, int32_t longest)
{
    for (int32_t length = shortest; length <= longest; length++) {
        if (bits < huffman->limits[length - 1]) {
            uint32_t code = (uint32_t)bits >> (JPEG_CODE_BITS - length);
            uint32_t place = (code + (uint32_t)huffman->offsets[length - 1]) & 255;
            return (uint32_t)length << 8 | huffman->symbols[place];
        }
    }
    return 0;
}

/* Luma blocks come first in an MCU, then one block of each chroma component. */
KERNEL_INLINE int32_t jpeg_mcu_blocks(const struct picture *picture)
{
    return picture->luma_across * picture->luma_down + picture->components - 1;
}

KERNEL_INLINE int32_t jpeg_block_component(const struct picture *picture, int32_t block)
{
    return greater(block - picture->luma_across * picture->luma_down + 1, 0);
}
