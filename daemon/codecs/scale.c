/* Applies a slope and an intercept in 64-bit floats, rounding at each step as NumPy does. */
#include "daemon/codecs/codec.h"

#include "base/size.h"

/* Each step is a pass over a block in the processor's cache, so no compiler fuses two of them. */
enum {
    BLOCK_NUMBERS = 2048
};

#define WIDEN(type)                                             \
    for (uint64_t index = 0; index < count; index++) {          \
        numbers[index] = (double)((const type *)stored)[index]; \
    }                                                           \
    return

/* A complex element counts as two numbers. */
static void widen(double *numbers, const void *stored, enum dtype dtype, uint64_t count)
{
    switch (dtype) {
    case DTYPE_UINT8:
        WIDEN(uint8_t);
    case DTYPE_UINT16:
        WIDEN(uint16_t);
    case DTYPE_UINT32:
        WIDEN(uint32_t);
    case DTYPE_UINT64:
        WIDEN(uint64_t);
    case DTYPE_INT8:
        WIDEN(int8_t);
    case DTYPE_INT16:
        WIDEN(int16_t);
    case DTYPE_INT32:
        WIDEN(int32_t);
    case DTYPE_INT64:
        WIDEN(int64_t);
    case DTYPE_FLOAT32:
    case DTYPE_COMPLEX64:
        WIDEN(float);
    default:
        WIDEN(double);
    }
}

/* A step that should change nothing is left out, since adding 0 would change -0. */
static void scale_reals(double *numbers, uint64_t count, double slope, double intercept)
{
    for (uint64_t index = 0; slope != 1 && index < count; index++) {
        numbers[index] *= slope;
    }
    for (uint64_t index = 0; intercept != 0 && index < count; index++) {
        numbers[index] += intercept;
    }
}

/* NumPy makes the slope and the intercept complex, and their zeros tell on signs and infinities. */
static void scale_complexes(double *numbers, uint64_t count, double slope, double intercept)
{
    for (uint64_t index = 0; slope != 1 && index < count; index += 2) {
        const double real = numbers[index];
        const double imaginary = numbers[index + 1];
        numbers[index] = real * slope - imaginary * 0;
        numbers[index + 1] = real * 0 + imaginary * slope;
    }
    for (uint64_t index = 0; intercept != 0 && index < count; index += 2) {
        numbers[index] += intercept;
        numbers[index + 1] += 0;
    }
}

bool codec_scale(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    const struct dtype_traits *type = &dtypes[encoding->stored_type];
    const bool is_complex = type->kind == KIND_COMPLEX;
    const uint64_t number_bytes = is_complex ? type->size / 2 : type->size;
    const uint64_t total = payload->buffer.size / number_bytes;
    struct buffer result;
    if (!buffer_create(&result, payload->buffer.ledger, total * sizeof(double), error)) {
        return false;
    }
    for (uint64_t first = 0; first < total; first += BLOCK_NUMBERS) {
        const uint64_t count = MIN(BLOCK_NUMBERS, total - first);
        double *numbers = (double *)result.data + first;
        widen(numbers, payload->buffer.data + first * number_bytes, encoding->stored_type, count);
        if (is_complex) {
            scale_complexes(numbers, count, encoding->slope, encoding->intercept);
        } else {
            scale_reals(numbers, count, encoding->slope, encoding->intercept);
        }
    }
    buffer_replace(&payload->buffer, &result);
    return true;
}
