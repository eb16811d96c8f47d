/* The headers in this folder are compiled twice: as C for the host, and as CUDA C++ for the GPU. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define KERNEL_INLINE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#else
#define KERNEL_INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 64")
#endif

KERNEL_INLINE int32_t lesser(int32_t left, int32_t right)
{
    return left < right ? left : right;
}

KERNEL_INLINE int32_t greater(int32_t left, int32_t right)
{
    return left > right ? left : right;
}

KERNEL_INLINE uint32_t clamp_to_byte(int32_t value)
{
    return (uint32_t)lesser(greater(value, 0), 255);
}
