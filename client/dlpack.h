/*
 * The structs of DLPack 1, laid out as its specification says. They are declared here because the
 * distributions' header is older than versioned tensors.
 */
#pragma once

#include <stdint.h>

enum {
    DLPACK_MAJOR = 1,
    DLPACK_MINOR = 0,
    DLPACK_CPU = 1,
    DLPACK_CUDA = 2,
    DLPACK_READ_ONLY = 1,
    DLPACK_IS_COPIED = 2,
};

struct dlpack_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t type_code;
    uint8_t type_bits;
    uint16_t type_lanes;
    int64_t *shape;
    int64_t *strides; /* in elements */
    uint64_t byte_offset;
};

struct DLManagedTensor {
    struct dlpack_tensor tensor;
    void *context;
    void (*deleter)(struct DLManagedTensor *self);
};

struct DLManagedTensorVersioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    struct dlpack_tensor tensor;
};
