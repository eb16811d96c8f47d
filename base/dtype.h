/* Element types, and the shapes made of them. Everything in memory is little-endian. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum dtype {
    DTYPE_BOOL,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_FLOAT16,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_COUNT,
};

/* The numbers are DLPack's type codes. */
enum dtype_kind {
    KIND_SIGNED = 0,
    KIND_UNSIGNED = 1,
    KIND_FLOAT = 2,
    KIND_BFLOAT = 4,
    KIND_COMPLEX = 5,
    KIND_BOOL = 6,
};

struct dtype_traits {
    const char *name;    /* NumPy's */
    const char *typestr; /* the array interface's; it has none for bfloat16, which is "<V2" */
    enum dtype_kind kind;
    uint32_t size;
};

extern const struct dtype_traits dtypes[DTYPE_COUNT];

bool dtype_from_name(const char *name, enum dtype *dtype);
bool dtype_from_typestr(const char *typestr, enum dtype *dtype);
bool dtype_from_kind(enum dtype_kind kind, uint32_t size, enum dtype *dtype);
bool dtype_is_float(enum dtype dtype);

enum {
    SAMPLE_RANK_MAX = 15, /* so a batch has at most 16 axes */
    SIZE_VARIES = -1,
};

/* The type and shape of one sample of a field. */
struct shape {
    enum dtype dtype;
    uint32_t rank;
    int64_t sizes[SAMPLE_RANK_MAX]; /* or SIZE_VARIES */
};

bool shape_varies(const struct shape *shape);
bool shape_equal(const struct shape *left, const struct shape *right);

/* The bytes of `count` samples. False if the shape varies or they pass SIZE_LIMIT. */
bool shape_bytes(const struct shape *shape, uint64_t count, uint64_t *bytes);

struct shape_text {
    char text[160];
};

/* As Python prints it: "(28, 28)", "(None, None, 3)", "(5,)". */
struct shape_text shape_text(const struct shape *shape);
