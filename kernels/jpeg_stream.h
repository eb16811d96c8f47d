/*
 * How a GPU reads Huffman codes. Where one thread of a warp branches, all of them pay, so one look
 * in a table finds short and long codes alike.
 */
#pragma once

#include "kernels/jpeg_huffman.h"

enum {
    JPEG_SHORT_BITS = 10,
    JPEG_SHORT_SHIFT = JPEG_CODE_BITS - JPEG_SHORT_BITS,
    /* Long codes begin with ones. From these sixteen bits on, each value has a place to itself. */
    JPEG_LONG_FROM = 0xfe00,
    JPEG_LONG_SKIP = JPEG_LONG_FROM - (JPEG_LONG_FROM >> JPEG_SHORT_SHIFT),
    JPEG_CODEBOOK_SIZE = (1 << JPEG_CODE_BITS) - JPEG_LONG_SKIP,
};

/* An entry has a code's length, its value's size and its advance, or is 0 if it takes a search. */
enum {
    JPEG_ENTRY_SIZE_SHIFT = 5,
    JPEG_ENTRY_ADVANCE_SHIFT = 9,
};

struct jpeg_codebook {
    struct jpeg_tables tables;
    uint16_t entries[JPEG_HUFFMAN_TABLES][JPEG_CODEBOOK_SIZE];
};

/* `code` is as jpeg_search_code returns it. A DC table has no symbol that ends a block. */
KERNEL_INLINE uint32_t jpeg_codebook_entry(uint32_t table, uint32_t code)
{
    uint32_t symbol = code & 255;
    uint32_t advance = table < 2 ? (symbol >> 4) + 1 : jpeg_advance(symbol);
    return advance << JPEG_ENTRY_ADVANCE_SHIFT | (symbol & 15) << JPEG_ENTRY_SIZE_SHIFT | code >> 8;
}

/* Fills every `stride`th entry from `first` on, so that threads can share the work. */
KERNEL_INLINE void jpeg_codebook_fill(struct jpeg_codebook *codebook, int32_t first, int32_t stride)
{
    for (uint32_t table = 0; table < JPEG_HUFFMAN_TABLES; table++) {
        const struct jpeg_huffman *huffman = &codebook->tables.huffman[table];
        /* Later entries never have shorter codes, so each search goes on from the last. */
        int32_t shortest = 1;
        for (int32_t index = first; index < JPEG_CODEBOOK_SIZE; index += stride) {
            int32_t bits = lesser(index << JPEG_SHORT_SHIFT, index + JPEG_LONG_SKIP);
            int32_t longest = bits < JPEG_LONG_FROM ? JPEG_SHORT_BITS : (int32_t)JPEG_CODE_BITS;
            uint32_t code = jpeg_search_code(huffman, bits, shortest, longest);
            shortest = code ? (int32_t)(code >> 8) : longest + 1;
            codebook->entries[table][index] =
                (uint16_t)(code ? jpeg_codebook_entry(table, code) : 0);
        }
    }
}

/* Past the end the last word repeats, so there must be one. */
struct jpeg_stream {
    const uint32_t *words;
    uint32_t last_word;
    uint32_t bit;
    uint32_t held[3]; /* from the word that has the bit; the last is loaded before it is needed */
};

KERNEL_INLINE const uint32_t *jpeg_stream_word(const struct jpeg_stream *stream, uint32_t ahead)
{
    uint32_t index = stream->bit / 32 + ahead;
    return stream->words + (index < stream->last_word ? index : stream->last_word);
}

KERNEL_INLINE struct jpeg_stream jpeg_stream_at(const uint32_t *words, uint32_t word_count,
                                                uint32_t bit)
{
    struct jpeg_stream stream = {words, word_count - 1, bit, {0}};
    UNROLL
    for (uint32_t ahead = 0; ahead < 3; ahead++) {
        stream.held[ahead] = LOAD_CONSTANT(jpeg_stream_word(&stream, ahead));
    }
    return stream;
}

/* Fewer than 32 bits. */
KERNEL_INLINE void jpeg_stream_skip(struct jpeg_stream *stream, uint32_t count)
{
    uint32_t before = stream->bit;
    stream->bit += count;
    if ((before ^ stream->bit) & 32) {
        stream->held[0] = stream->held[1];
        stream->held[1] = stream->held[2];
        stream->held[2] = LOAD_CONSTANT(jpeg_stream_word(stream, 2));
    }
}

struct jpeg_coefficient {
    uint32_t advance; /* from the last one's place; 64 ends the block */
    uint32_t size;
    int32_t value;
};

KERNEL_INLINE struct jpeg_coefficient
jpeg_stream_read(struct jpeg_stream *stream, const struct jpeg_codebook *codebook, uint32_t table)
{
    uint32_t window = funnel_left(stream->held[0], stream->held[1], stream->bit);
    int32_t bits = (int32_t)(window >> (32 - JPEG_CODE_BITS));
    uint32_t entry =
        codebook->entries[table][greater(bits >> JPEG_SHORT_SHIFT, bits - JPEG_LONG_SKIP)];
    if (!entry) {
        uint32_t code = jpeg_search_code(&codebook->tables.huffman[table], bits,
                                         JPEG_SHORT_BITS + 1, JPEG_CODE_BITS);
        entry = jpeg_codebook_entry(table, code ? code : (uint32_t)JPEG_BAD_CODE);
    }
    struct jpeg_coefficient coefficient;
    coefficient.advance = entry >> JPEG_ENTRY_ADVANCE_SHIFT;
    coefficient.size = entry >> JPEG_ENTRY_SIZE_SHIFT & 15;

    /* A value that begins with a zero bit is negative, in ones' complement. */
    uint32_t value = funnel_left(window, 0, entry);
    uint32_t sign = (uint32_t)((int32_t)~value >> 31);
    coefficient.value = (int32_t)(funnel_left(sign, value, coefficient.size) - sign);
    jpeg_stream_skip(stream, entry % 32 + coefficient.size);
    return coefficient;
}
