#include "client/array.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/gpu.h"
#include "client/recycler.h"
#include "client/strided_copy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

uint64_t tensor_elements(const gf_tensor *tensor)
{
    uint64_t elements = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        elements *= (uint64_t)tensor->shape[axis];
    }
    return elements;
}

/* Copies the tensor's shape and strides. */
static gf_array *create(const gf_tensor *tensor, enum dtype dtype, struct mapping *mapping,
                        struct error *error)
{
    size_t axes_bytes = tensor->rank * sizeof(int64_t);
    gf_array *array = allocate(1, sizeof *array + 2 * axes_bytes, error);
    if (array) {
        array->references = 1;
        array->tensor = *tensor;
        array->tensor.shape = memcpy(array->sizes, tensor->shape, axes_bytes);
        array->tensor.strides = memcpy(array->sizes + tensor->rank, tensor->strides, axes_bytes);
        array->dtype = dtype;
        array->mapping = mapping_retain(mapping);
    }
    return array;
}

gf_array *array_create(const Gpufeed__Array *message, struct mapping *mapping, struct error *error)
{
    enum dtype dtype = DTYPE_COUNT;
    if (!dtype_from_typestr(message->typestr, &dtype) || !message->n_shape ||
        message->n_shape > SAMPLE_RANK_MAX + 1 || message->n_strides != message->n_shape ||
        message->offset + (uint64_t)message->shape[0] * (uint64_t)message->strides[0] >
            mapping->bytes) {
        error_set(error, ERROR_VERSION, "the daemon described an array that cannot be mapped");
        return NULL;
    }
    gf_tensor tensor = {
        .device = mapping->device,
        .dtype = dtypes[dtype].name,
        .rank = message->n_shape,
        .shape = message->shape,
        .strides = message->strides,
    };
    tensor.data = tensor_elements(&tensor) ? mapping->address + message->offset : NULL;
    return create(&tensor, dtype, mapping, error);
}

const gf_tensor *gf_array_tensor(const gf_array *array)
{
    return &array->tensor;
}

gf_array *gf_array_retain(gf_array *array)
{
    array->references++;
    return array;
}

void gf_array_release(gf_array *array)
{
    while (array && !--array->references) {
        gf_array *whole = array->whole;
        mapping_release(array->mapping);
        connection_close(array->lease);
        if (array->recycler) {
            recycler_drop(array->recycler, array);
        } else {
            free(array);
        }
        array = whole;
    }
}

gf_status gf_array_slice(gf_array *array, uint64_t first, uint64_t count, uint64_t step,
                         gf_array **result)
{
    struct error *error = last_error();
    const gf_tensor *tensor = &array->tensor;
    uint64_t rows = (uint64_t)tensor->shape[0];
    if (!step || (count && (first >= rows || count - 1 > (rows - 1 - first) / step))) {
        error_set(error, ERROR_INVALID, "the slice is not within the array's %" PRIu64 " rows",
                  rows);
        return status_of(false);
    }
    gf_array *slice = create(tensor, array->dtype, array->mapping, error);
    if (!slice) {
        return status_of(false);
    }
    slice->has_stream = array->has_stream;
    slice->whole = gf_array_retain(array);
    slice->sizes[0] = (int64_t)count;
    slice->sizes[tensor->rank] *= count > 1 ? (int64_t)step : 1;
    slice->tensor.data = tensor_elements(&slice->tensor)
                             ? (uint8_t *)tensor->data + first * (uint64_t)tensor->strides[0]
                             : NULL;
    *result = slice;
    return GF_OK;
}

/* A GPU copies single elements very slowly, so interleaved channels are parted on the host. */
static bool copy_interleaved(const gf_array *array, void *target, struct error *error)
{
    const gf_tensor *tensor = &array->tensor;
    const gf_tensor bytes = {
        .data = tensor->data,
        .device = tensor->device,
        .rank = 2,
        .shape = (int64_t[]){tensor->shape[0],
                             (int64_t)(tensor_elements(tensor) / (uint64_t)tensor->shape[0] *
                                       dtypes[array->dtype].size)},
        .strides = (int64_t[]){tensor->strides[0], 1}};
    int64_t strides[SAMPLE_RANK_MAX + 1];
    gf_tensor here = *tensor;
    here.device = GF_HOST;
    here.data = allocate((size_t)bytes.shape[0], (size_t)bytes.shape[1], error);
    here.strides = memcpy(strides, tensor->strides, tensor->rank * sizeof *strides);
    strides[0] = bytes.shape[1];
    const uint64_t rows = (uint64_t)tensor->shape[0];
    bool copied = here.data && strided_copy(here.data, GF_HOST, &bytes, 1, 0, rows, error) &&
                  strided_copy(target, GF_HOST, &here, dtypes[array->dtype].size, 0, rows, error);
    free(here.data);
    return copied;
}

static bool copy_out(const gf_array *array, void *target, int device, struct error *error)
{
    const gf_tensor *tensor = &array->tensor;
    bool may_be_written = tensor->device != GF_HOST && !tensor->read_only && !array->has_stream;
    if (may_be_written && !gpu_wait(tensor->device, error)) {
        return false;
    }
    if (tensor->data && tensor->device != device && device == GF_HOST && tensor->rank > 2 &&
        tensor->strides[1] < tensor->strides[2]) {
        return copy_interleaved(array, target, error);
    }
    return strided_copy(target, device, tensor, dtypes[array->dtype].size, 0,
                        (uint64_t)tensor->shape[0], error);
}

gf_status gf_array_copy(const gf_array *array, void *target)
{
    return status_of(copy_out(array, target, GF_HOST, last_error()));
}

gf_status gf_array_clone(const gf_array *array, int device, gf_array **result)
{
    struct error *error = last_error();
    gf_tensor tensor = array->tensor;
    if (device != GF_HOST && tensor.device != GF_HOST && device != tensor.device) {
        error_set(error, ERROR_INVALID, "an array is not copied from one GPU to another");
        return status_of(false);
    }
    int64_t strides[SAMPLE_RANK_MAX + 1];
    int64_t bytes = dtypes[array->dtype].size;
    for (size_t axis = tensor.rank; axis--;) {
        strides[axis] = bytes;
        bytes *= tensor.shape[axis];
    }
    bool has_room = device == GF_HOST || mappings_collect(error);
    struct mapping *mapping = has_room ? mapping_allocate(device, (uint64_t)bytes, error) : NULL;
    gf_array *clone = NULL;
    if (mapping && copy_out(array, mapping->address, device, error)) {
        tensor.data = mapping->address;
        tensor.device = device;
        tensor.strides = strides;
        tensor.read_only = false;
        clone = create(&tensor, array->dtype, mapping, error);
    }
    mapping_release(mapping);
    if (clone) {
        *result = clone;
    }
    return status_of(clone);
}
