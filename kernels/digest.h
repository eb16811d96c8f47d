/* A digest is a sum of one term for each eight bytes, so threads may add them in any order. */
#pragma once

#include "kernels/launch.h"
#include "kernels/mix.h"

KERNEL_INLINE uint64_t digest_term_count(const struct digest *digest)
{
    return (digest->bytes + 7) / 8;
}

KERNEL_INLINE uint64_t digest_term(const struct digest *digest, uint64_t index)
{
    uint64_t word = digest->words[index];
    uint64_t bytes_left = digest->bytes - index * 8;
    if (bytes_left < 8) {
        word &= (UINT64_C(1) << (8 * bytes_left)) - 1;
    }
    return mix_in(word, index);
}
