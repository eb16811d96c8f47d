/* The integer hash under the shuffle, the random draws and the digest of published data. */
#pragma once

#include "kernels/portable.h"

/* 2^64 over the golden ratio: multiples of it are spread evenly. */
#define MIX_STEP UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64's output function: a bijection in which each input bit moves every output bit. */
KERNEL_INLINE uint64_t mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

/* Derives a key from a key and a value. The order of values matters. */
KERNEL_INLINE uint64_t mix_in(uint64_t key, uint64_t value)
{
    return mix(key ^ mix(value + MIX_STEP));
}
