/*
 * Random choices with no state to save: each is a hash of a key and a counter. The key is made of
 * the seed, the epoch and a position, so neither threads nor restarts can change a draw.
 */
#pragma once

#include "kernels/mix.h"

struct random {
    uint64_t key;
    uint64_t counter;
};

/* What a key is for, so that no two uses share one. */
enum random_stream {
    STREAM_ORDER = 1,
    STREAM_TRANSFORMS = 2,
    STREAM_WEIGHTED = 3,
    STREAM_STAND_INS = 4,
    STREAM_MIX = 5,
    STREAM_LANDMARKS = 6,
};

static inline uint64_t random_key(uint64_t seed, enum random_stream stream, uint64_t epoch)
{
    return mix_in(mix_in(seed, stream), epoch);
}

static inline uint64_t random_bits(struct random *random)
{
    return mix_in(random->key, random->counter++);
}

/* In [low, high). */
static inline double random_between(struct random *random, double low, double high)
{
    return low + (high - low) * ((double)(random_bits(random) >> 11) * 0x1p-53);
}

static inline bool random_chance(struct random *random, double probability)
{
    return random_between(random, 0, 1) < probability;
}

/* In [0, count). Its bias is at most count / 2^64. */
static inline int32_t random_below(struct random *random, int32_t count)
{
    return (int32_t)(random_bits(random) % (uint64_t)count);
}
