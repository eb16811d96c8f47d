/*
 * What a CPU adds to jpeg_reader.h. It pays for branches where a GPU does not, and has room for
 * wider tables, so that one look takes a code with its value, or several.
 */
#pragma once

#include "kernels/host/jpeg_reader.h"

enum {
    JPEG_WINDOW_BITS = 11,
    JPEG_WINDOW_SIZE = 1 << JPEG_WINDOW_BITS,
};

/*
 * As jpeg_reader_fill, with no branch: a word that only partly fits is put in again the next time,
 * on top of itself. Past the end the last word repeats, so there must be one.
 */
KERNEL_INLINE void jpeg_reader_top_up(struct jpeg_reader *reader)
{
    uint32_t last = reader->word_count - 1;
    uint64_t word = reader->words[reader->next_word < last ? reader->next_word : last];
    reader->bits |= word << 32 >> reader->bit_count;
    reader->next_word += reader->bit_count < 32;
    reader->bit_count |= 32;
}

KERNEL_INLINE size_t jpeg_reader_window(const struct jpeg_reader *reader)
{
    return reader->bits >> (64 - JPEG_WINDOW_BITS);
}

/* A code that fits in the window, and so begins a range of its values. */
struct jpeg_code {
    uint32_t first;
    uint32_t length;
    uint32_t symbol;
};

/* Finds the code that begins at `first`. Past the last short one, the length is 0. */
KERNEL_INLINE struct jpeg_code jpeg_code_at(const struct jpeg_huffman *huffman, uint32_t first)
{
    int32_t bits = (int32_t)first << (JPEG_CODE_BITS - JPEG_WINDOW_BITS);
    uint32_t found =
        first < JPEG_WINDOW_SIZE ? jpeg_search_code(huffman, bits, 1, JPEG_WINDOW_BITS) : 0;
    uint32_t length = found >> 8;
    /* Only damaged tables have a code that begins within another's range. */
    bool is_aligned = first % (JPEG_WINDOW_SIZE >> length) == 0;
    return (struct jpeg_code){first, is_aligned ? length : 0, found & 255};
}

KERNEL_INLINE struct jpeg_code jpeg_code_after(const struct jpeg_huffman *huffman,
                                               struct jpeg_code code)
{
    return jpeg_code_at(huffman, code.first + (JPEG_WINDOW_SIZE >> code.length));
}
