/*
 * The cached form of a baseline JPEG, from which any part of it can be decoded in parallel.
 *
 * Huffman decoding is serial only because nobody knows where a block starts. So each row of MCUs is
 * cut into runs, and an entry records where each run's bits begin and what its DC predictors are.
 *
 *     struct jpeg_tables
 *     struct jpeg_entry   one for each run, row by row
 *     uint32_t            the entropy-coded data, unstuffed, first bit highest
 */
#pragma once

#include "kernels/launch.h"
#include "kernels/portable.h"

enum {
    JPEG_RUN_MCUS = 4,
    JPEG_CODE_BITS = 16,
    JPEG_HUFFMAN_TABLES = 4, /* two for DC, then two for AC */
};

/* A canonical Huffman code. Both arrays are indexed by a code's length less one. */
struct jpeg_huffman {
    /* Sixteen bits begin with a code of this length or less if they are below the limit. */
    int32_t limits[JPEG_CODE_BITS];
    /* A code plus the offset is its place among the symbols. */
    int32_t offsets[JPEG_CODE_BITS];
    uint8_t symbols[256];
};

struct jpeg_tables {
    struct jpeg_huffman huffman[JPEG_HUFFMAN_TABLES];
    uint16_t quantization[3][64]; /* for each component, row by row */
    uint8_t dc_table[4];          /* for each component; the fourth place is padding */
    uint8_t ac_table[4];
};

struct jpeg_entry {
    uint32_t bit;
    int16_t predictors[4]; /* the fourth is padding */
};

KERNEL_INLINE int32_t jpeg_mcus_across(const struct picture *picture)
{
    int32_t mcu_width = 8 * picture->luma_across;
    return ((int32_t)picture->width + mcu_width - 1) / mcu_width;
}

KERNEL_INLINE int32_t jpeg_mcus_down(const struct picture *picture)
{
    int32_t mcu_height = 8 * picture->luma_down;
    return ((int32_t)picture->height + mcu_height - 1) / mcu_height;
}

KERNEL_INLINE int32_t jpeg_runs_across(const struct picture *picture)
{
    return (jpeg_mcus_across(picture) + JPEG_RUN_MCUS - 1) / JPEG_RUN_MCUS;
}

/* A row's last run may be short. */
KERNEL_INLINE int32_t jpeg_run_mcus(const struct picture *picture, int32_t column)
{
    return lesser(jpeg_mcus_across(picture) - column * JPEG_RUN_MCUS, JPEG_RUN_MCUS);
}

KERNEL_INLINE size_t jpeg_words_offset(const struct picture *picture)
{
    size_t runs = (size_t)jpeg_runs_across(picture) * (size_t)jpeg_mcus_down(picture);
    return sizeof(struct jpeg_tables) + runs * sizeof(struct jpeg_entry);
}

/* ---- A job's planes: luma, then Cb and Cr, each covering the job's runs ---- */

KERNEL_INLINE int32_t jpeg_plane_pitch(const struct jpeg_job *job, int32_t component)
{
    return job->runs.width * JPEG_RUN_MCUS * 8 * (component ? 1 : job->picture.luma_across);
}

/* With the number of components for `component`, the size of all planes. */
KERNEL_INLINE int32_t jpeg_plane_offset(const struct jpeg_job *job, int32_t component)
{
    int32_t chroma_bytes = jpeg_plane_pitch(job, 1) * job->runs.height * 8;
    int32_t luma_blocks = job->picture.luma_across * job->picture.luma_down;
    return component ? chroma_bytes * (luma_blocks + component - 1) : 0;
}

/* The MCUs from the picture's left side to the last that the job's area depends on. */
KERNEL_INLINE int32_t jpeg_job_mcus_across(const struct jpeg_job *job)
{
    const struct picture *picture = &job->picture;
    int32_t right = job->area.x + job->area.width + picture->luma_across - 1;
    return (lesser(right, (int32_t)picture->width) - 1) / (8 * picture->luma_across) + 1;
}

/* Sets a job's area and runs to the least that yields the `wanted` pixels of its picture. */
KERNEL_INLINE void jpeg_job_cover(struct jpeg_job *job, struct box wanted)
{
    const struct picture *picture = &job->picture;
    job->area = wanted;
    job->area.x = wanted.x & ~7;
    job->area.width = (wanted.x + wanted.width - job->area.x + 7) & ~7;

    /* Subsampled chroma is interpolated from its neighbours, which may lie in the next run. */
    int32_t margin_x = picture->luma_across - 1;
    int32_t margin_y = picture->luma_down - 1;
    int32_t left = greater(job->area.x - margin_x, 0);
    int32_t top = greater(wanted.y - margin_y, 0);
    int32_t right = lesser(job->area.x + job->area.width + margin_x, (int32_t)picture->width);
    int32_t bottom = lesser(wanted.y + wanted.height + margin_y, (int32_t)picture->height);

    int32_t run_width = JPEG_RUN_MCUS * 8 * picture->luma_across;
    int32_t run_height = 8 * picture->luma_down;
    job->runs.x = left / run_width;
    job->runs.y = top / run_height;
    job->runs.width = (right - 1) / run_width - job->runs.x + 1;
    job->runs.height = (bottom - 1) / run_height - job->runs.y + 1;
}

/* Points a job that has its runs at their rows of an indexed JPEG, which it does not read. */
KERNEL_INLINE void jpeg_job_locate(struct jpeg_job *job, const uint8_t *source, uint64_t bytes)
{
    size_t words_offset = jpeg_words_offset(&job->picture);
    job->tables = (const struct jpeg_tables *)source;
    job->entries = (const struct jpeg_entry *)(job->tables + 1) +
                   job->runs.y * jpeg_runs_across(&job->picture);
    job->words = (const uint32_t *)(source + words_offset);
    job->first_word = 0;
    job->word_count = (uint32_t)((bytes - words_offset) / sizeof *job->words);
}

/* Then leaves out the words above and below its runs, which takes reading two entries. */
KERNEL_INLINE void jpeg_job_trim(struct jpeg_job *job)
{
    int32_t across = jpeg_runs_across(&job->picture);
    int32_t following = (job->runs.height - 1) * across + job->runs.x + job->runs.width;
    bool is_last = job->runs.y * across + following == across * jpeg_mcus_down(&job->picture);
    uint32_t end = is_last ? job->word_count : (job->entries[following].bit + 31) / 32;

    job->first_word = job->entries[job->runs.x].bit / 32;
    job->words += job->first_word;
    job->word_count = end - job->first_word;
}

/* The entry of a run, counted from the corner of the job's. */
KERNEL_INLINE struct jpeg_entry jpeg_job_entry(const struct jpeg_job *job, int32_t column,
                                               int32_t row)
{
    struct jpeg_entry entry =
        job->entries[row * jpeg_runs_across(&job->picture) + job->runs.x + column];
    entry.bit -= 32 * job->first_word;
    return entry;
}
