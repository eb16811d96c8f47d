#include "base/dtype.h"

#include "base/size.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const struct dtype_traits dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", "|b1", KIND_BOOL, 1},
    [DTYPE_UINT8] = {"uint8", "|u1", KIND_UNSIGNED, 1},
    [DTYPE_UINT16] = {"uint16", "<u2", KIND_UNSIGNED, 2},
    [DTYPE_UINT32] = {"uint32", "<u4", KIND_UNSIGNED, 4},
    [DTYPE_UINT64] = {"uint64", "<u8", KIND_UNSIGNED, 8},
    [DTYPE_INT8] = {"int8", "|i1", KIND_SIGNED, 1},
    [DTYPE_INT16] = {"int16", "<i2", KIND_SIGNED, 2},
    [DTYPE_INT32] = {"int32", "<i4", KIND_SIGNED, 4},
    [DTYPE_INT64] = {"int64", "<i8", KIND_SIGNED, 8},
    [DTYPE_FLOAT16] = {"float16", "<f2", KIND_FLOAT, 2},
    [DTYPE_BFLOAT16] = {"bfloat16", "<V2", KIND_BFLOAT, 2},
    [DTYPE_FLOAT32] = {"float32", "<f4", KIND_FLOAT, 4},
    [DTYPE_FLOAT64] = {"float64", "<f8", KIND_FLOAT, 8},
    [DTYPE_COMPLEX64] = {"complex64", "<c8", KIND_COMPLEX, 8},
    [DTYPE_COMPLEX128] = {"complex128", "<c16", KIND_COMPLEX, 16},
};

bool dtype_from_name(const char *name, enum dtype *dtype)
{
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype) {
        if (!strcmp(dtypes[*dtype].name, name)) {
            return true;
        }
    }
    return false;
}

bool dtype_from_typestr(const char *typestr, enum dtype *dtype)
{
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype) {
        if (!strcmp(dtypes[*dtype].typestr, typestr)) {
            return true;
        }
    }
    return false;
}

bool dtype_from_kind(enum dtype_kind kind, uint32_t size, enum dtype *dtype)
{
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype) {
        if (dtypes[*dtype].kind == kind && dtypes[*dtype].size == size) {
            return true;
        }
    }
    return false;
}

bool dtype_is_float(enum dtype dtype)
{
    return dtypes[dtype].kind == KIND_FLOAT || dtypes[dtype].kind == KIND_BFLOAT;
}

bool shape_varies(const struct shape *shape)
{
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->sizes[axis] < 0) {
            return true;
        }
    }
    return false;
}

bool shape_equal(const struct shape *left, const struct shape *right)
{
    return left->dtype == right->dtype && left->rank == right->rank &&
           !memcmp(left->sizes, right->sizes, left->rank * sizeof left->sizes[0]);
}

bool shape_bytes(const struct shape *shape, uint64_t count, uint64_t *bytes)
{
    *bytes = dtypes[shape->dtype].size;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->sizes[axis] < 0 || !size_scale(bytes, (uint64_t)shape->sizes[axis])) {
            return false;
        }
    }
    return size_scale(bytes, count);
}

struct shape_text shape_text(const struct shape *shape)
{
    struct shape_text result = {"("};
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        char size[24] = "None";
        if (shape->sizes[axis] >= 0) {
            snprintf(size, sizeof size, "%" PRId64, shape->sizes[axis]);
        }
        size_t used = strlen(result.text);
        snprintf(result.text + used, sizeof result.text - used, "%s%s", axis ? ", " : "", size);
    }
    size_t used = strlen(result.text);
    snprintf(result.text + used, sizeof result.text - used, shape->rank == 1 ? ",)" : ")");
    return result;
}
