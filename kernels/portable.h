/* The headers in this folder are compiled twice: as C for the host, and as CUDA C++ for the GPU. */
#pragma once

#include <math.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define KERNEL_INLINE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define LOAD_CONSTANT(address) __ldg(address) /* of memory that the kernel never writes */
#else
#ifdef KERNELS_BUILD_QUICKLY
#define KERNEL_INLINE static inline
#else
#define KERNEL_INLINE static inline __attribute__((always_inline))
#endif
#define UNROLL _Pragma("GCC unroll 64")
#define ROLLED _Pragma("GCC unroll 1")
#define LOAD_CONSTANT(address) (*(address))
#endif

KERNEL_INLINE int32_t lesser(int32_t left, int32_t right)
{
    return left < right ? left : right;
}

KERNEL_INLINE int32_t greater(int32_t left, int32_t right)
{
    return left > right ? left : right;
}

KERNEL_INLINE int32_t within(int32_t value, int32_t lowest, int32_t highest)
{
    return lesser(greater(value, lowest), highest);
}

/* To between 0 and 1, which a GPU does as it rounds. */
KERNEL_INLINE float unit_clamp(float value)
{
#ifdef __CUDACC__
    return __saturatef(value);
#else
    return fminf(fmaxf(value, 0), 1);
#endif
}

/* Rounded by itself. A GPU would fuse it with a sum, and then differ from the host. */
KERNEL_INLINE float product(float left, float right)
{
#ifdef __CUDACC__
    return __fmul_rn(left, right);
#else
    return left * right;
#endif
}

/* It keeps a NaN. */
KERNEL_INLINE float float_within(float value, float lowest, float highest)
{
    value = value < lowest ? lowest : value;
    return value > highest ? highest : value;
}

/* Clamps each to a byte. The first is the lowest. */
KERNEL_INLINE uint32_t pack_bytes(int32_t first, int32_t second, int32_t third, int32_t fourth)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 720
    uint32_t word = 0;
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(fourth), "r"(third));
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(second), "r"(first));
    return word;
#else
    return (uint32_t)within(first, 0, 255) | (uint32_t)within(second, 0, 255) << 8 |
           (uint32_t)within(third, 0, 255) << 16 | (uint32_t)within(fourth, 0, 255) << 24;
#endif
}

KERNEL_INLINE int32_t byte_of(uint32_t word, int32_t index)
{
#ifdef __CUDACC__
    return (int32_t)__byte_perm(word, 0, 0x4440 + index);
#else
    return (int32_t)(word >> 8 * index & 255);
#endif
}

/* To an address that is a multiple of 16. */
KERNEL_INLINE void store_four_words(void *target, const uint32_t words[4])
{
#ifdef __CUDACC__
    *(uint4 *)target = {words[0], words[1], words[2], words[3]};
#else
    memcpy(target, words, 4 * sizeof *words);
#endif
}

/* The same, to a GPU's global memory, leaving its nearest cache to what is being read. */
KERNEL_INLINE void stream_four_words(void *target, const uint32_t words[4])
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
    asm volatile("st.global.L1::no_allocate.v4.u32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(target), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
#else
    store_four_words(target, words);
#endif
}

KERNEL_INLINE void prefetch(const void *address)
{
#ifdef __CUDACC__
    asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
#else
    __builtin_prefetch(address);
#endif
}

/* The 32 bits that begin `count` modulo 32 bits into a pair of words. */
KERNEL_INLINE uint32_t funnel_left(uint32_t high, uint32_t low, uint32_t count)
{
#ifdef __CUDACC__
    return __funnelshift_l(low, high, count);
#else
    return (uint32_t)(((uint64_t)high << 32 | low) << count % 32 >> 32);
#endif
}
