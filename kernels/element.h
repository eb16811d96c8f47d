/* Reading and writing one element of any real type. */
#pragma once

#include "base/dtype.h"
#include "kernels/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

KERNEL_INLINE uint32_t bits_of_float(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

KERNEL_INLINE float float_of_bits(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

KERNEL_INLINE float float_from_half(uint16_t half)
{
#ifdef __CUDACC__
    return __half2float(__ushort_as_half(half));
#else
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t rest = (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00) {
        return float_of_bits(sign | 0x7f800000 | rest);
    }
    /* The product moves the exponent to float's bias, and normalises a subnormal. */
    return float_of_bits(sign | bits_of_float(float_of_bits(rest) * 0x1p112F));
#endif
}

/* Rounds to nearest, ties to even. */
KERNEL_INLINE uint16_t half_from_float(float value)
{
#ifdef __CUDACC__
    return __half_as_ushort(__float2half_rn(value));
#else
    uint32_t sign = (bits_of_float(value) >> 16) & 0x8000;
    float size = fabsf(value);
    if (!(size < 65520)) {
        return (uint16_t)(sign | (isnan(size) ? 0x7e00 : 0x7c00));
    }
    if (size < 0x1p-14F) {
        /* Next to 0.5 a float's last place is a subnormal half's, so the sum does the rounding. */
        return (uint16_t)(sign | (bits_of_float(size + 0.5F) - bits_of_float(0.5F)));
    }
    uint32_t bits = bits_of_float(size) - (112U << 23);
    return (uint16_t)(sign | ((bits + 0xfff + ((bits >> 13) & 1)) >> 13));
#endif
}

KERNEL_INLINE uint16_t bfloat_from_float(float value)
{
    uint32_t bits = bits_of_float(value);
    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

/* Bool counts as an integer. */
KERNEL_INLINE bool is_integer(enum dtype type)
{
    return type < DTYPE_FLOAT16;
}

/* A uint64 keeps its bits. */
KERNEL_INLINE int64_t load_integer(enum dtype type, const void *array, int32_t index)
{
    switch (type) {
    case DTYPE_BOOL:
        return ((const uint8_t *)array)[index] != 0;
    case DTYPE_UINT8:
        return ((const uint8_t *)array)[index];
    case DTYPE_UINT16:
        return ((const uint16_t *)array)[index];
    case DTYPE_UINT32:
        return ((const uint32_t *)array)[index];
    case DTYPE_INT8:
        return ((const int8_t *)array)[index];
    case DTYPE_INT16:
        return ((const int16_t *)array)[index];
    case DTYPE_INT32:
        return ((const int32_t *)array)[index];
    default:
        return ((const int64_t *)array)[index];
    }
}

/* Wraps around, as NumPy and PyTorch do. */
KERNEL_INLINE void store_integer(enum dtype type, void *array, int32_t index, int64_t value)
{
    switch (type) {
    case DTYPE_BOOL:
        ((uint8_t *)array)[index] = value != 0;
        break;
    case DTYPE_UINT8:
    case DTYPE_INT8:
        ((uint8_t *)array)[index] = (uint8_t)value;
        break;
    case DTYPE_UINT16:
    case DTYPE_INT16:
        ((uint16_t *)array)[index] = (uint16_t)value;
        break;
    case DTYPE_UINT32:
    case DTYPE_INT32:
        ((uint32_t *)array)[index] = (uint32_t)value;
        break;
    default:
        ((int64_t *)array)[index] = value;
        break;
    }
}

/* For any type but float64. */
KERNEL_INLINE float load_float(enum dtype type, const void *array, int32_t index)
{
    switch (type) {
    case DTYPE_UINT8:
        return ((const uint8_t *)array)[index];
    case DTYPE_UINT64:
        return (float)((const uint64_t *)array)[index];
    case DTYPE_FLOAT16:
        return float_from_half(((const uint16_t *)array)[index]);
    case DTYPE_BFLOAT16:
        return float_of_bits((uint32_t)((const uint16_t *)array)[index] << 16);
    case DTYPE_FLOAT32:
        return ((const float *)array)[index];
    default:
        return (float)load_integer(type, array, index);
    }
}

KERNEL_INLINE double load_double(enum dtype type, const void *array, int32_t index)
{
    if (type == DTYPE_FLOAT64) {
        return ((const double *)array)[index];
    }
    if (type == DTYPE_UINT64) {
        return (double)((const uint64_t *)array)[index];
    }
    return is_integer(type) ? (double)load_integer(type, array, index)
                            : (double)load_float(type, array, index);
}

KERNEL_INLINE int64_t truncate_within(double value, int64_t lowest, int64_t highest)
{
    if (value <= (double)lowest) {
        return lowest;
    }
    return value >= (double)highest ? highest : (int64_t)value;
}

/* C leaves a value that does not fit undefined, and CPU and GPU differ. Here it saturates. */
KERNEL_INLINE int64_t integer_from_double(enum dtype type, double value)
{
    if (type == DTYPE_BOOL) {
        return value != 0;
    }
    if (isnan(value)) {
        return 0;
    }
    switch (type) {
    case DTYPE_UINT8:
        return truncate_within(value, 0, UINT8_MAX);
    case DTYPE_UINT16:
        return truncate_within(value, 0, UINT16_MAX);
    case DTYPE_UINT32:
        return truncate_within(value, 0, UINT32_MAX);
    case DTYPE_UINT64:
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)fmax(value, 0.0));
    case DTYPE_INT8:
        return truncate_within(value, INT8_MIN, INT8_MAX);
    case DTYPE_INT16:
        return truncate_within(value, INT16_MIN, INT16_MAX);
    case DTYPE_INT32:
        return truncate_within(value, INT32_MIN, INT32_MAX);
    default:
        return truncate_within(value, INT64_MIN, INT64_MAX);
    }
}

KERNEL_INLINE void store_float(enum dtype type, void *array, int32_t index, float value)
{
    switch (type) {
    case DTYPE_UINT8:
        value = value > 0 ? value : 0;
        ((uint8_t *)array)[index] = (uint8_t)(int32_t)(value < UINT8_MAX ? value : UINT8_MAX);
        break;
    case DTYPE_FLOAT16:
        ((uint16_t *)array)[index] = half_from_float(value);
        break;
    case DTYPE_BFLOAT16:
        ((uint16_t *)array)[index] = bfloat_from_float(value);
        break;
    case DTYPE_FLOAT32:
        ((float *)array)[index] = value;
        break;
    case DTYPE_FLOAT64:
        ((double *)array)[index] = (double)value;
        break;
    default:
        store_integer(type, array, index, integer_from_double(type, (double)value));
        break;
    }
}

KERNEL_INLINE void store_double(enum dtype type, void *array, int32_t index, double value)
{
    if (type == DTYPE_FLOAT64) {
        ((double *)array)[index] = value;
    } else if (is_integer(type)) {
        store_integer(type, array, index, integer_from_double(type, value));
    } else {
        store_float(type, array, index, (float)value);
    }
}
