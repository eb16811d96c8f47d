/*
 * Windows are samples cut from a run of tokens. They make a column that has no cache of its own:
 * the tokens are cached once, in the base, whatever the window and the stride. None spans two
 * files.
 */
#pragma once

#include "daemon/cache/dataset.h"

struct windows {
    struct column column;
    struct field field;
    struct column *base;
    uint64_t window;
    uint64_t stride;
    struct windows *next;
    uint64_t firsts[]; /* for each of the base's files, the number of its first window */
};

/* Finds or makes them. They last while a table has them. A `stride` of 0 is the window. */
MUST_CHECK struct column *windows_find(struct column *base, uint64_t window, uint64_t stride,
                                       struct error *error);

void windows_destroy_all(struct dataset *dataset);

/* The row of the base at which a window begins. */
uint64_t windows_start(const struct windows *windows, uint64_t row);

/* The column that caches a column's rows. */
static inline struct column *column_base(const struct column *column)
{
    return column->windows ? column->windows->base : (struct column *)column;
}
