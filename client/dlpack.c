/* Arrays as DLPack tensors. Frameworks call the deleters on any thread, without Python's lock. */
#include "client/dlpack.h"

#include "base/memory.h"
#include "client/array.h"

#include <stdlib.h>

struct export
{
    union {
        struct DLManagedTensor legacy;
        struct DLManagedTensorVersioned versioned;
    };
    gf_array *array;
    int64_t sizes[]; /* the shape, then the strides; a consumer may write to them */
};

static void delete_export(struct export *export)
{
    gf_array_release(export->array);
    free(export);
}

static void delete_legacy(struct DLManagedTensor *tensor)
{
    delete_export(tensor->context);
}

static void delete_versioned(struct DLManagedTensorVersioned *tensor)
{
    delete_export(tensor->context);
}

static struct export *create_export(gf_array *array, struct dlpack_tensor *described)
{
    const gf_tensor *tensor = &array->tensor;
    const struct dtype_traits *traits = &dtypes[array->dtype];
    struct export *export =
        allocate(1, sizeof *export + 2 * tensor->rank * sizeof(int64_t), last_error());
    if (!export) {
        return NULL;
    }
    export->array = gf_array_retain(array);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        export->sizes[axis] = tensor->shape[axis];
        export->sizes[tensor->rank + axis] = tensor->strides[axis] / traits->size;
    }
    /* No byte offset, because TensorFlow refuses one. */
    *described = (struct dlpack_tensor){
        .data = tensor->data,
        .device_type = tensor->device == GF_HOST ? DLPACK_CPU : DLPACK_CUDA,
        .device_id = tensor->device == GF_HOST ? 0 : tensor->device,
        .rank = (int32_t)tensor->rank,
        .type_code = (uint8_t)traits->kind,
        .type_bits = (uint8_t)(8 * traits->size),
        .type_lanes = 1,
        .shape = export->sizes,
        .strides = export->sizes + tensor->rank,
    };
    return export;
}

gf_status gf_array_to_dlpack(gf_array *array, struct DLManagedTensorVersioned **result)
{
    struct dlpack_tensor tensor;
    struct export *export = create_export(array, &tensor);
    if (export) {
        export->versioned = (struct DLManagedTensorVersioned){
            .major = DLPACK_MAJOR,
            .minor = DLPACK_MINOR,
            .context = export,
            .deleter = delete_versioned,
            .flags = (array->tensor.read_only ? DLPACK_READ_ONLY : 0) |
                     (array->mapping->kind == MAPPING_PRIVATE ? DLPACK_IS_COPIED : 0),
            .tensor = tensor,
        };
        *result = &export->versioned;
    }
    return status_of(export);
}

gf_status gf_array_to_legacy_dlpack(gf_array *array, struct DLManagedTensor **result)
{
    struct dlpack_tensor tensor;
    struct export *export = create_export(array, &tensor);
    if (export) {
        export->legacy = (struct DLManagedTensor){tensor, export, delete_legacy};
        *result = &export->legacy;
    }
    return status_of(export);
}
