#include "daemon/codecs/images/jpeg_indexer.h"

#include "base/size.h"
#include "daemon/codecs/images/jpeg_skipper.h"
#include "kernels/host/kernels.h"

#include <endian.h>

/* An entry counts bits in 32. */
#define SCAN_BYTES_MAX (UINT32_MAX / 8 - 8)

enum {
    FIRST_RESTART_MARKER = 0xd0,
    RESTART_MARKERS = 8,
};

/* A scan is one interval, or several with a marker between them. Each is some whole runs. */
struct scan {
    const struct picture *picture;
    struct jpeg_entry *entries;
    size_t run_count;
    size_t interval_runs;
    uint32_t *words;
    uint32_t bytes;
};

uint64_t jpeg_indexed_size(const struct buffer *file, const struct jpeg_layout *layout)
{
    return jpeg_words_offset(&layout->picture) + round_up(file->size - layout->scan_offset, 4);
}

bool jpeg_is_worth_indexing(const struct buffer *file, const struct jpeg_layout *layout)
{
    return layout->kind == JPEG_PLAIN && file->size <= SCAN_BYTES_MAX &&
           jpeg_indexed_size(file, layout) < jpeg_pixel_bytes(layout);
}

/* ---- Bytes ---- */

/* Appends entropy-coded bytes without the zero that follows each 0xff. Returns the next marker. */
static const uint8_t *unstuff(struct scan *scan, const uint8_t *source, const uint8_t *end)
{
    uint8_t *target = (uint8_t *)scan->words;
    for (;;) {
        const uint8_t *escape = memchr(source, 0xff, (size_t)(end - source));
        const uint8_t *stop = escape ? escape : end;
        memcpy(target + scan->bytes, source, (size_t)(stop - source));
        scan->bytes += (uint32_t)(stop - source);
        if (end - stop < 2 || stop[1] != 0) {
            return stop;
        }
        target[scan->bytes++] = 0xff;
        source = stop + 2;
    }
}

/* Also writes each interval's first entry. False if a marker is not the one that is due. */
static bool unstuff_intervals(struct scan *scan, const uint8_t *source, const uint8_t *end)
{
    for (size_t interval = 0;; interval++) {
        scan->entries[interval * scan->interval_runs] = (struct jpeg_entry){.bit = 8 * scan->bytes};
        const uint8_t *marker = unstuff(scan, source, end);
        if ((interval + 1) * scan->interval_runs >= scan->run_count) {
            return true;
        }
        if (end - marker < 2 || marker[1] != FIRST_RESTART_MARKER + interval % RESTART_MARKERS) {
            return false;
        }
        source = marker + 2;
    }
}

VECTORIZED static void make_words(uint32_t *words, size_t bytes)
{
    memset((uint8_t *)words + bytes, 0, round_up(bytes, 4) - bytes);
    for (size_t index = 0; index < divide_up(bytes, 4); index++) {
        words[index] = be32toh(words[index]);
    }
}

/* The scan has no bytes if the file's markers are wrong. */
static struct scan lay_out(const struct buffer *file, const struct jpeg_layout *layout,
                           uint8_t *target)
{
    const struct picture *picture = &layout->picture;
    size_t run_count = (size_t)jpeg_runs_across(picture) * (size_t)jpeg_mcus_down(picture);
    struct scan scan = {
        .picture = picture,
        .entries = (struct jpeg_entry *)(target + sizeof layout->tables),
        .run_count = run_count,
        .interval_runs = layout->restart_runs ? layout->restart_runs : run_count,
        .words = (uint32_t *)(target + jpeg_words_offset(picture)),
    };
    memcpy(target, &layout->tables, sizeof layout->tables);
    if (!unstuff_intervals(&scan, file->data + layout->scan_offset, file->data + file->size)) {
        scan.bytes = 0;
    }
    make_words(scan.words, scan.bytes);
    return scan;
}

uint32_t jpeg_lay_out(const struct buffer *file, const struct jpeg_layout *layout, uint8_t *target)
{
    return lay_out(file, layout, target).bytes;
}

/* ---- Entries ---- */

static bool index_interval(const struct scan *scan, const struct jpeg_skipper *skipper,
                           size_t first)
{
    size_t end = MIN(first + scan->interval_runs, scan->run_count);
    bool is_last = end == scan->run_count;
    uint64_t end_bit = is_last ? 8 * scan->bytes : scan->entries[end].bit;
    size_t across = (size_t)jpeg_runs_across(scan->picture);

    struct jpeg_entry entry = scan->entries[first];
    struct jpeg_reader reader =
        jpeg_reader_at(scan->words, (uint32_t)divide_up(scan->bytes, 4), entry.bit);
    for (size_t run = first; run < end; run++) {
        scan->entries[run] = entry;
        int32_t mcus = jpeg_run_mcus(scan->picture, (int32_t)(run % across));
        if (!jpeg_skip_mcus(skipper, scan->picture, mcus, &reader, entry.predictors) ||
            jpeg_reader_position(&reader) > end_bit) {
            return false;
        }
        entry.bit = (uint32_t)jpeg_reader_position(&reader);
    }
    return is_last || end_bit - entry.bit < 8;
}

static bool index_scan(const struct scan *scan, const struct jpeg_tables *tables)
{
    struct jpeg_skipper skipper;
    jpeg_skipper_initialize(&skipper, tables);
    for (size_t first = 0; first < scan->run_count; first += scan->interval_runs) {
        if (!index_interval(scan, &skipper, first)) {
            return false;
        }
    }
    return true;
}

bool jpeg_index(const struct buffer *file, const struct jpeg_layout *layout, struct buffer *indexed)
{
    struct error ignored;
    if (!buffer_create(indexed, file->ledger, jpeg_indexed_size(file, layout), &ignored)) {
        return false;
    }
    const struct scan scan = lay_out(file, layout, indexed->data);
    if (!scan.bytes || !index_scan(&scan, &layout->tables)) {
        buffer_destroy(indexed);
        return false;
    }
    indexed->size = jpeg_words_offset(&layout->picture) + round_up(scan.bytes, 4);
    return true;
}
