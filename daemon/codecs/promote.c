#include "daemon/codecs/promote.h"

#include "base/size.h"
#include "kernels/element.h"

/* The bits of magnitude that a type holds exactly. */
static uint32_t precision(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_BOOL:
        return 1;
    case DTYPE_FLOAT16:
        return 11;
    case DTYPE_BFLOAT16:
        return 12; /* for its range, which float16 lacks */
    case DTYPE_FLOAT32:
        return 24;
    case DTYPE_FLOAT64:
        return 53;
    default:
        return 8 * dtypes[dtype].size - (dtypes[dtype].kind == KIND_SIGNED);
    }
}

/* The type of a complex number's two parts. Any other is its own. */
static enum dtype part_type(enum dtype dtype)
{
    if (dtypes[dtype].kind != KIND_COMPLEX) {
        return dtype;
    }
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

static bool holds(enum dtype wide, enum dtype narrow)
{
    if (dtypes[wide].kind == KIND_COMPLEX) {
        return holds(part_type(wide), part_type(narrow));
    }
    enum dtype_kind kind = dtypes[wide].kind;
    enum dtype_kind given = dtypes[narrow].kind;
    bool is_kind = kind == KIND_FLOAT || (kind == KIND_SIGNED && is_integer(narrow)) ||
                   (kind == KIND_UNSIGNED && (given == KIND_UNSIGNED || given == KIND_BOOL));
    return wide == narrow ||
           (is_kind && given != KIND_COMPLEX && precision(wide) >= precision(narrow));
}

bool dtype_promote(enum dtype *common, enum dtype other)
{
    /* Integers come before floats there, and each kind goes up in size. */
    for (enum dtype wide = 0; wide < DTYPE_COUNT; wide++) {
        if (holds(wide, *common) && holds(wide, other)) {
            *common = wide;
            return true;
        }
    }
    return false;
}

bool buffer_promote(struct buffer *buffer, enum dtype from, enum dtype to, struct error *error)
{
    const uint64_t count = buffer->size / dtypes[from].size;
    const enum dtype from_part = part_type(from);
    const enum dtype to_part = part_type(to);
    struct buffer result;
    if (!buffer_create(&result, buffer->ledger, count * dtypes[to].size, error)) {
        return false;
    }
    for (uint64_t index = 0; index < count; index++) {
        const uint8_t *source = buffer->data + index * dtypes[from].size;
        uint8_t *target = result.data + index * dtypes[to].size;
        if (is_integer(to)) {
            store_integer(to, target, 0, load_integer(from, source, 0));
        } else {
            store_double(to_part, target, 0, load_double(from_part, source, 0));
        }
        if (to_part != to) {
            store_double(to_part, target, 1,
                         from_part != from ? load_double(from_part, source, 1) : 0);
        }
    }
    buffer_replace(buffer, &result);
    return true;
}
