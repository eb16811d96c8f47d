/* Arithmetic on sizes, and sizes as people write and read them. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define HUGE_PAGE_BYTES (2 * MIB)

/* No array may be larger, so sums of checked sizes cannot overflow. */
#define SIZE_LIMIT (UINT64_C(1) << 56)

/* Multiplies `*size` by `factor`. False if the product passes SIZE_LIMIT. */
MUST_CHECK static inline bool size_scale(uint64_t *size, uint64_t factor)
{
    return !__builtin_mul_overflow(*size, factor, size) && *size <= SIZE_LIMIT;
}

static inline uint64_t divide_up(uint64_t value, uint64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

static inline uint64_t clamp(uint64_t value, uint64_t lowest, uint64_t highest)
{
    return MAX(lowest, MIN(value, highest));
}

/* So many bytes, or a share of a total that is known later. */
struct amount {
    uint64_t bytes;
    double share;
};

/*
 * Reads "512MiB", "8G", "8Gi", "1.5 gb" or "25%". Every unit is a power of 1024. A number without
 * one is bytes, and must be 0 or at least a MiB.
 */
MUST_CHECK bool amount_parse(const char *text, struct amount *amount, struct error *error);

/* Reads decimal digits, and nothing else. */
MUST_CHECK bool count_parse(const char *text, uint64_t least, uint64_t most, uint64_t *count,
                            struct error *error);

uint64_t amount_of(struct amount amount, uint64_t total);

struct size_text {
    char text[24];
};

/* For messages: `size_text(bytes).text` lives to the end of the expression. */
struct size_text size_text(uint64_t bytes);
