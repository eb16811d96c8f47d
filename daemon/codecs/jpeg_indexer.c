#include "daemon/codecs/jpeg_indexer.h"

#include "base/size.h"
#include "kernels/jpeg_huffman.h"

#include <endian.h>

/* An entry counts bits in 32. */
#define SCAN_BYTES_MAX (UINT32_MAX / 8)

/* The largest value sizes in a file of 8 bits. */
enum {
    DC_SIZE_MAX = 11,
    AC_SIZE_MAX = 10,
};

uint64_t jpeg_indexed_size(const struct buffer *file, const struct jpeg_layout *layout)
{
    return jpeg_words_offset(&layout->picture) + round_up(file->size - layout->scan_offset, 4);
}

/* Copies entropy-coded bytes up to the first marker, without the zero that follows each 0xff. */
static uint64_t unstuff(const uint8_t *source, const uint8_t *end, uint8_t *target)
{
    uint64_t size = 0;
    for (;;) {
        const uint8_t *escape = memchr(source, 0xff, (size_t)(end - source));
        size_t length = (size_t)((escape ? escape : end) - source);
        memcpy(target + size, source, length);
        size += length;
        if (!escape || escape + 1 == end || escape[1] != 0) {
            return size;
        }
        target[size++] = 0xff;
        source = escape + 2;
    }
}

/* Lays out the scan's bytes as the reader's words, and returns how many bytes there were. */
static uint64_t store_words(const struct buffer *file, uint64_t scan_offset, uint32_t *words)
{
    uint8_t *bytes = (uint8_t *)words;
    uint64_t size = unstuff(file->data + scan_offset, file->data + file->size, bytes);
    memset(bytes + size, 0, round_up(size, 4) - size);
    for (uint64_t index = 0; index < divide_up(size, 4); index++) {
        words[index] = be32toh(words[index]);
    }
    return size;
}

struct walk {
    const struct picture *picture;
    const struct jpeg_tables *tables;
    const struct jpeg_lookup *lookup;
    struct jpeg_reader reader;
    int32_t predictors[3];
};

KERNEL_INLINE bool skip_block(struct walk *walk, int32_t component)
{
    struct jpeg_reader *reader = &walk->reader;
    const struct jpeg_tables *tables = walk->tables;

    uint32_t symbol = jpeg_read_symbol(reader, tables, walk->lookup, tables->dc_table[component]);
    if (symbol > DC_SIZE_MAX) {
        return false;
    }
    walk->predictors[component] += jpeg_read_value(reader, symbol);
    if (walk->predictors[component] != (int16_t)walk->predictors[component]) {
        return false;
    }

    for (uint32_t place = 1; place < 64; place++) {
        symbol = jpeg_read_symbol(reader, tables, walk->lookup, tables->ac_table[component]);
        if (symbol == JPEG_END_OF_BLOCK) {
            break;
        }
        uint32_t size = symbol & 15;
        place += symbol >> 4;
        if (place > 63 || size > AC_SIZE_MAX || (!size && symbol != JPEG_SIXTEEN_ZEROS)) {
            return false;
        }
        jpeg_reader_skip(reader, size);
    }
    return true;
}

static bool write_entries(struct walk walk, uint64_t bit_count, struct jpeg_entry *entry)
{
    const struct picture *picture = walk.picture;
    for (int32_t row = 0; row < jpeg_mcus_down(picture); row++) {
        for (int32_t mcu = 0; mcu < jpeg_mcus_across(picture); mcu++) {
            if (mcu % JPEG_RUN_MCUS == 0) {
                *entry++ = (struct jpeg_entry){
                    (uint32_t)jpeg_reader_position(&walk.reader),
                    {(int16_t)walk.predictors[0], (int16_t)walk.predictors[1],
                     (int16_t)walk.predictors[2]},
                };
            }
            for (int32_t block = 0; block < jpeg_mcu_blocks(picture); block++) {
                if (!skip_block(&walk, jpeg_block_component(picture, block))) {
                    return false;
                }
            }
            if (jpeg_reader_position(&walk.reader) > bit_count) {
                return false;
            }
        }
    }
    return true;
}

bool jpeg_index(const struct buffer *file, const struct jpeg_layout *layout, struct buffer *indexed)
{
    struct error ignored;
    if (file->size > SCAN_BYTES_MAX ||
        !buffer_create(indexed, file->ledger, jpeg_indexed_size(file, layout), &ignored)) {
        return false;
    }
    memcpy(indexed->data, &layout->tables, sizeof layout->tables);
    struct jpeg_entry *entries = (struct jpeg_entry *)(indexed->data + sizeof layout->tables);
    size_t words_offset = jpeg_words_offset(&layout->picture);
    uint32_t *words = (uint32_t *)(indexed->data + words_offset);
    uint64_t scan_bytes = store_words(file, layout->scan_offset, words);
    indexed->size = words_offset + round_up(scan_bytes, 4);

    struct jpeg_lookup lookup;
    jpeg_lookup_fill(&lookup, &layout->tables, 0, 1);
    const struct walk walk = {
        .picture = &layout->picture,
        .tables = &layout->tables,
        .lookup = &lookup,
        .reader = jpeg_reader_at(words, (uint32_t)divide_up(scan_bytes, 4), 0),
    };
    if (!write_entries(walk, scan_bytes * 8, entries)) {
        buffer_destroy(indexed);
        return false;
    }
    return true;
}
