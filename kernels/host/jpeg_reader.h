/* How a CPU reads one Huffman code at a time. */
#pragma once

#include "kernels/jpeg_huffman.h"

enum {
    JPEG_LOOKUP_BITS = 9,
    JPEG_LOOKUP_SIZE = 1 << JPEG_LOOKUP_BITS,
};

/* Short codes by their first bits: the length above the symbol, or 0 for a longer code. */
struct jpeg_lookup {
    uint16_t entries[JPEG_HUFFMAN_TABLES][JPEG_LOOKUP_SIZE];
};

KERNEL_INLINE void jpeg_lookup_fill(struct jpeg_lookup *lookup, const struct jpeg_tables *tables)
{
    for (int32_t table = 0; table < JPEG_HUFFMAN_TABLES; table++) {
        /* Later entries never have shorter codes, so each search goes on from the last. */
        int32_t shortest = 1;
        for (int32_t index = 0; index < JPEG_LOOKUP_SIZE; index++) {
            int32_t bits = index << (JPEG_CODE_BITS - JPEG_LOOKUP_BITS);
            uint32_t entry =
                jpeg_search_code(&tables->huffman[table], bits, shortest, JPEG_LOOKUP_BITS);
            shortest = entry ? (int32_t)(entry >> 8) : JPEG_LOOKUP_BITS + 1;
            lookup->entries[table][index] = (uint16_t)entry;
        }
    }
}

struct jpeg_reader {
    const uint32_t *words;
    uint32_t word_count;
    uint32_t next_word;
    uint64_t bits; /* the next bit is the highest */
    int32_t bit_count;
};

/* Makes sure of 32 bits, which is enough for a code and its value. Past the end they are zeros. */
KERNEL_INLINE void jpeg_reader_fill(struct jpeg_reader *reader)
{
    if (reader->bit_count < 32) {
        uint64_t word =
            reader->next_word < reader->word_count ? reader->words[reader->next_word] : 0;
        reader->next_word++;
        reader->bits |= word << (32 - reader->bit_count);
        reader->bit_count += 32;
    }
}

KERNEL_INLINE void jpeg_reader_skip(struct jpeg_reader *reader, uint32_t count)
{
    reader->bits <<= count;
    reader->bit_count -= (int32_t)count;
}

KERNEL_INLINE struct jpeg_reader jpeg_reader_at(const uint32_t *words, uint32_t word_count,
                                                uint32_t bit)
{
    struct jpeg_reader reader = {words, word_count, bit / 32, 0, 0};
    jpeg_reader_fill(&reader);
    jpeg_reader_skip(&reader, bit % 32);
    return reader;
}

KERNEL_INLINE uint64_t jpeg_reader_position(const struct jpeg_reader *reader)
{
    return (uint64_t)reader->next_word * 32 - (uint64_t)reader->bit_count;
}

KERNEL_INLINE uint32_t jpeg_read_symbol(struct jpeg_reader *reader,
                                        const struct jpeg_tables *tables,
                                        const struct jpeg_lookup *lookup, uint32_t table)
{
    jpeg_reader_fill(reader);
    uint32_t entry = lookup->entries[table][reader->bits >> (64 - JPEG_LOOKUP_BITS)];
    if (!entry) {
        int32_t bits = (int32_t)(reader->bits >> (64 - JPEG_CODE_BITS));
        entry =
            jpeg_search_code(&tables->huffman[table], bits, JPEG_LOOKUP_BITS + 1, JPEG_CODE_BITS);
        entry = entry ? entry : (uint32_t)JPEG_BAD_CODE;
    }
    jpeg_reader_skip(reader, entry >> 8);
    return entry & 255;
}

/* The value that follows `symbol`. One that begins with a zero bit is negative. */
KERNEL_INLINE int32_t jpeg_read_value(struct jpeg_reader *reader, uint32_t symbol)
{
    uint32_t size = symbol & 15;
    int32_t value = (int32_t)((uint32_t)(reader->bits >> 48) >> (16 - size));
    int32_t negative_offset = reader->bits >> 63 ? 0 : (1 << size) - 1;
    jpeg_reader_skip(reader, size);
    return value - negative_offset;
}
