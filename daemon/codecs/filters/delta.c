/*
 * Each element but the first is stored as its step from the one before, maybe in a narrower type.
 */
#include "daemon/codecs/filters.h"
#include "kernels/element.h"

#include <byteswap.h>
#include <string.h>

/* A number's bits, which may lie at any address. */
static inline uint64_t load_word(const uint8_t *place, uint32_t width, bool is_big_endian)
{
    uint64_t word = 0;
    memcpy(&word, place, width);
    return is_big_endian ? bswap_64(word) >> (64 - 8 * width) : word;
}

static inline void store_word(uint8_t *place, uint32_t width, bool is_big_endian, uint64_t word)
{
    word = is_big_endian ? bswap_64(word << (64 - 8 * width)) : word;
    memcpy(place, &word, width);
}

/* Each sum is rounded to the type, as in NumPy's cumsum. */
static inline uint64_t add_floats(uint64_t left, uint64_t right, uint32_t width)
{
    if (width == 2) {
        return half_from_float(float_from_half((uint16_t)left) + float_from_half((uint16_t)right));
    }
    if (width == 4) {
        return bits_of_float(float_of_bits((uint32_t)left) + float_of_bits((uint32_t)right));
    }
    double sum = 0;
    double step = 0;
    memcpy(&sum, &left, sizeof sum);
    memcpy(&step, &right, sizeof step);
    sum += step;
    memcpy(&left, &sum, sizeof left);
    return left;
}

/* Of `count` words, of which there is one in each element. */
static inline void accumulate(const struct filter *filter, uint8_t *place, uint64_t count,
                              uint32_t width)
{
    const uint32_t stride = dtypes[filter->dtype].size;
    const bool is_big_endian = filter->is_big_endian;
    const bool is_float = !is_integer(filter->dtype);
    uint64_t sum = load_word(place, width, is_big_endian);
    for (uint64_t index = 1; index < count; index++) {
        place += stride;
        const uint64_t step = load_word(place, width, is_big_endian);
        sum = is_float ? add_floats(sum, step, width) : sum + step;
        store_word(place, width, is_big_endian, sum);
    }
}

bool filter_delta(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    /* The parts of a complex number are summed apart. */
    const struct dtype_traits *type = &dtypes[filter->dtype];
    const uint32_t width = type->kind == KIND_COMPLEX ? type->size / 2 : type->size;
    const uint64_t count = chunk->size / type->size;
    for (uint32_t part = 0; count && part < type->size; part += width) {
        /* A width that the compiler knows makes each copy one instruction. */
        if (width == 1) {
            accumulate(filter, chunk->data + part, count, 1);
        } else if (width == 2) {
            accumulate(filter, chunk->data + part, count, 2);
        } else if (width == 4) {
            accumulate(filter, chunk->data + part, count, 4);
        } else {
            accumulate(filter, chunk->data + part, count, 8);
        }
    }
    return true;
}

bool filter_widen(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    const struct dtype_traits *type = &dtypes[filter->dtype];
    const uint32_t width = filter->element_bytes;
    const uint64_t count = chunk->size / type->size;
    if (chunk->size % type->size || count > filtered_limit(chunk) / width) {
        filter_report_damage("delta", error);
        return false;
    }
    struct buffer wide;
    if (!buffer_create(&wide, chunk->ledger, count * width, error)) {
        return false;
    }
    const uint64_t sign = type->kind == KIND_SIGNED ? UINT64_C(1) << (8 * type->size - 1) : 0;
    for (uint64_t index = 0; index < count; index++) {
        const uint64_t word =
            load_word(chunk->data + index * type->size, type->size, filter->is_big_endian);
        store_word(wide.data + index * width, width, filter->is_big_endian, (word ^ sign) - sign);
    }
    filtered_replace(chunk, &wide);
    return true;
}
