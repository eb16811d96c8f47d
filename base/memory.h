/* Heap allocation that reports failure in the project's convention. free() releases all of it. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Zeroed room for `count` items. Never NULL on success, even for none. */
MUST_CHECK void *allocate(size_t count, size_t size, struct error *error);

MUST_CHECK char *duplicate(const char *text, struct error *error);

MUST_CHECK char *format_text(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/*
 * Makes a growing array hold at least `needed` items. `array` is the address of its pointer. The
 * new items are not zeroed, and on failure the array is as it was.
 */
MUST_CHECK bool reserve_items(void *array, size_t *capacity, size_t needed, size_t size,
                              struct error *error);

/* Whole pages with nothing behind them, aligned so that huge ones can be mapped there. */
MUST_CHECK uint8_t *reserve_addresses(uint64_t bytes, struct error *error);
