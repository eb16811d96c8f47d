/*
 * Indexes a JPEG in parallel. Its bits are cut into spans, and each is walked from a guess: that an
 * MCU begins there. A wrong walk soon falls into step with the true one, as Huffman codes do. So:
 *
 *     1. Each span is walked again from where the one before it ended, until none moves. The first
 *        span's start is true, so then all are.
 *     2. The tallies of the spans before it give each its first MCU and its DC predictors.
 *     3. A last walk checks every code and writes the entries.
 */
#pragma once

#include "kernels/jpeg_stream.h"

enum {
    JPEG_SPAN_BITS_MIN = 2048,
    /* Where luma and chroma share their tables, a walk may never find its block in the MCU. */
    JPEG_WALKS_MAX = 32,
};

/* Between two codes. */
struct jpeg_cursor {
    uint32_t bit;
    uint16_t block; /* in its MCU */
    uint16_t place; /* of the next coefficient */
};

/* Unsigned, so that the sums of a wrong walk only wrap. */
struct jpeg_tally {
    uint32_t mcus; /* that have ended */
    uint32_t luma;
    uint32_t blue;
    uint32_t red;
};

struct jpeg_walk {
    struct jpeg_cursor cursor;
    struct jpeg_tally tally;
    bool is_faulty;
};

/* What the spans of one image share. On the GPU it is in shared memory. */
struct jpeg_walker {
    struct index_job job;
    struct jpeg_codebook codebook;
};

KERNEL_INLINE uint32_t jpeg_span_bits(const struct index_job *job)
{
    return (uint32_t)greater((int32_t)(job->bit_count / JPEG_SPANS_MAX + 1), JPEG_SPAN_BITS_MIN);
}

KERNEL_INLINE uint32_t jpeg_span_count(const struct index_job *job)
{
    return (job->bit_count + jpeg_span_bits(job) - 1) / jpeg_span_bits(job);
}

KERNEL_INLINE uint32_t jpeg_mcu_count(const struct picture *picture)
{
    return (uint32_t)(jpeg_mcus_across(picture) * jpeg_mcus_down(picture));
}

KERNEL_INLINE bool jpeg_cursors_differ(struct jpeg_cursor one, struct jpeg_cursor other)
{
    return one.bit != other.bit || one.block != other.block || one.place != other.place;
}

KERNEL_INLINE void jpeg_tally_add(struct jpeg_tally *sum, const struct jpeg_tally *tally)
{
    sum->mcus += tally->mcus;
    sum->luma += tally->luma;
    sum->blue += tally->blue;
    sum->red += tally->red;
}

KERNEL_INLINE bool jpeg_predictors_fit(const struct jpeg_tally *tally)
{
    return ((tally->luma + 0x8000) | (tally->blue + 0x8000) | (tally->red + 0x8000)) <= 0xffff;
}

/* At the start of an MCU. */
KERNEL_INLINE void jpeg_record_mcu(const struct index_job *job, const struct jpeg_walk *walk)
{
    const struct jpeg_tally *tally = &walk->tally;
    uint32_t row = tally->mcus / (uint32_t)jpeg_mcus_across(&job->picture);
    uint32_t column = tally->mcus % (uint32_t)jpeg_mcus_across(&job->picture);
    if (column % JPEG_RUN_MCUS == 0) {
        struct jpeg_entry *entries =
            (struct jpeg_entry *)(job->indexed + sizeof(struct jpeg_tables));
        const struct jpeg_entry entry = {
            walk->cursor.bit, {(int16_t)tally->luma, (int16_t)tally->blue, (int16_t)tally->red}};
        entries[row * (uint32_t)jpeg_runs_across(&job->picture) + column / JPEG_RUN_MCUS] = entry;
    }
}

/* Passes one code of either kind, so that the threads of a warp keep together. */
KERNEL_INLINE void jpeg_step(const struct jpeg_walker *walker, struct jpeg_stream *stream,
                             struct jpeg_walk *walk)
{
    const struct jpeg_tables *tables = &walker->codebook.tables;
    struct jpeg_cursor *cursor = &walk->cursor;
    int32_t component = jpeg_block_component(&walker->job.picture, cursor->block);
    bool is_dc = cursor->place == 0;
    uint32_t table = (is_dc ? tables->dc_table : tables->ac_table)[component];
    const struct jpeg_coefficient read = jpeg_stream_read(stream, &walker->codebook, table);
    uint32_t symbol = (read.advance - 1) << 4 | read.size;

    uint32_t place = cursor->place + read.advance;
    if (is_dc) {
        walk->tally.luma += component == 0 ? (uint32_t)read.value : 0;
        walk->tally.blue += component == 1 ? (uint32_t)read.value : 0;
        walk->tally.red += component == 2 ? (uint32_t)read.value : 0;
        walk->is_faulty |= symbol > JPEG_DC_SIZE_MAX || !jpeg_predictors_fit(&walk->tally);
    } else if (read.advance < 64) {
        walk->is_faulty |= !jpeg_is_coefficient(symbol) || place > 64;
    }

    bool ends_block = place >= 64;
    bool ends_mcu = ends_block && cursor->block + 1 == jpeg_mcu_blocks(&walker->job.picture);
    cursor->bit = stream->bit;
    cursor->block = (uint16_t)(ends_mcu ? 0 : cursor->block + ends_block);
    cursor->place = (uint16_t)(ends_block ? 0 : place);
    walk->tally.mcus += ends_mcu;
}

/* To the first code that begins past the span. The last walk also stops after the last MCU. */
KERNEL_INLINE struct jpeg_walk jpeg_walk_span(const struct jpeg_walker *walker, uint32_t span,
                                              struct jpeg_walk walk, bool is_last)
{
    const struct index_job *job = &walker->job;
    uint32_t mcu_count = jpeg_mcu_count(&job->picture);
    uint32_t end =
        (uint32_t)lesser((int32_t)((span + 1) * jpeg_span_bits(job)), (int32_t)job->bit_count);
    const uint32_t *words = (const uint32_t *)(job->indexed + jpeg_words_offset(&job->picture));
    struct jpeg_stream stream = jpeg_stream_at(words, (job->bit_count + 31) / 32, walk.cursor.bit);

    while (walk.cursor.bit < end && !(is_last && walk.tally.mcus >= mcu_count)) {
        if (is_last && !walk.cursor.block && !walk.cursor.place) {
            jpeg_record_mcu(job, &walk);
        }
        jpeg_step(walker, &stream, &walk);
    }
    return walk;
}

/* Whether a span's last walk, from `before` to `after`, ended the image within its data. */
KERNEL_INLINE bool jpeg_walk_ended_image(const struct index_job *job,
                                         const struct jpeg_walk *before,
                                         const struct jpeg_walk *after)
{
    uint32_t mcu_count = jpeg_mcu_count(&job->picture);
    return before->tally.mcus < mcu_count && after->tally.mcus == mcu_count &&
           after->cursor.bit <= job->bit_count;
}
