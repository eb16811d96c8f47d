/*
 * The part of CUDA's driver API that gpufeed uses, loaded at run time. It is declared here so that
 * one build runs with or without a driver, and needs no toolkit for anything but the kernels.
 * tests/unit/cuda_declarations.c holds the numbers and layouts to the toolkit's header.
 *
 * Device addresses are plain pointers: addressing is unified on every supported system.
 */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct cuda_context *cuda_context;
typedef struct cuda_stream *cuda_stream;
typedef struct cuda_event *cuda_event;
typedef struct cuda_module *cuda_module;
typedef struct cuda_function *cuda_function;
typedef unsigned long long cuda_allocation;

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_NOT_READY = 600,

    CUDA_ALLOCATION_PINNED = 1,
    CUDA_LOCATION_DEVICE = 1,
    CUDA_HANDLE_DESCRIPTOR = 1,
    CUDA_ACCESS_READ = 1,
    CUDA_ACCESS_READ_WRITE = 3,
    CUDA_GRANULARITY_MINIMUM = 0,
    CUDA_REGISTER_PORTABLE = 1,
    CUDA_CLASSIC_LAZY_PEER_ACCESS = 1,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_EVENT_WITHOUT_TIMING = 2,
    CUDA_CONTEXT_BLOCKING_WAITS = 4,
    CUDA_MEMORY_UNIFIED = 4,
    CUDA_COPY_IN_STREAM_ORDER = 1,
    CUDA_COPY_BESIDE_KERNELS = 1,
    CUDA_POINTER_DEVICE_ORDINAL = 9,
    CUDA_DEVICE_EXPORTS_DESCRIPTORS = 103,
};

#define CUDA_THREAD_STREAM ((cuda_stream)2)

struct cuda_location {
    int type;
    int ordinal;
};

struct cuda_allocation_properties {
    int type;
    int handle_types;
    struct cuda_location location;
    void *unused;
    unsigned char flags[8];
};

struct cuda_access {
    struct cuda_location location;
    int flags;
};

struct cuda_classic_handle {
    uint8_t bytes[64];
};

struct cuda_copy_side {
    size_t x;
    size_t y;
    int memory_type;
    const void *host;
    const void *address;
    void *array;
    size_t pitch;
};

struct cuda_copy_2d {
    struct cuda_copy_side source;
    struct cuda_copy_side target;
    size_t width;
    size_t height;
};

struct cuda_copy_attributes {
    int order;
    struct cuda_location hints[2];
    unsigned flags;
};

/* Each symbol carries its version, because the plain names change meaning between releases. */
/* clang-format off */
#define CUDA_FUNCTIONS(X) \
    X(initialize, cuInit, unsigned flags) \
    X(error_string, cuGetErrorString, int result, const char **text) \
    X(device_count, cuDeviceGetCount, int *count) \
    X(device_get, cuDeviceGet, int *device, int ordinal) \
    X(device_name, cuDeviceGetName, char *name, int size, int device) \
    X(device_uuid, cuDeviceGetUuid_v2, unsigned char *uuid, int device) \
    X(device_memory, cuDeviceTotalMem_v2, size_t *bytes, int device) \
    X(device_attribute, cuDeviceGetAttribute, int *value, int attribute, int device) \
    X(primary_retain, cuDevicePrimaryCtxRetain, cuda_context *context, int device) \
    X(primary_release, cuDevicePrimaryCtxRelease_v2, int device) \
    X(primary_set_flags, cuDevicePrimaryCtxSetFlags_v2, int device, unsigned flags) \
    X(context_set, cuCtxSetCurrent, cuda_context context) \
    X(context_push, cuCtxPushCurrent_v2, cuda_context context) \
    X(context_pop, cuCtxPopCurrent_v2, cuda_context *context) \
    X(context_device, cuCtxGetDevice, int *device) \
    X(context_wait, cuCtxSynchronize, void) \
    X(memory_info, cuMemGetInfo_v2, size_t *free_bytes, size_t *total_bytes) \
    X(granularity, cuMemGetAllocationGranularity, size_t *bytes, \
      const struct cuda_allocation_properties *properties, int kind) \
    X(address_reserve, cuMemAddressReserve, void **address, size_t bytes, size_t alignment, \
      void *wanted, unsigned long long flags) \
    X(address_free, cuMemAddressFree, void *address, size_t bytes) \
    X(memory_create, cuMemCreate, cuda_allocation *allocation, size_t bytes, \
      const struct cuda_allocation_properties *properties, unsigned long long flags) \
    X(memory_release, cuMemRelease, cuda_allocation allocation) \
    X(memory_export, cuMemExportToShareableHandle, int *descriptor, cuda_allocation allocation, \
      int type, unsigned long long flags) \
    X(memory_import, cuMemImportFromShareableHandle, cuda_allocation *allocation, \
      intptr_t descriptor, int type) \
    X(plain_allocate, cuMemAlloc_v2, void **address, size_t bytes) \
    X(plain_free, cuMemFree_v2, void *address) \
    X(classic_export, cuIpcGetMemHandle, struct cuda_classic_handle *handle, void *address) \
    X(classic_open, cuIpcOpenMemHandle_v2, void **address, struct cuda_classic_handle handle, \
      unsigned flags) \
    X(classic_close, cuIpcCloseMemHandle, void *address) \
    X(memory_map, cuMemMap, void *address, size_t bytes, size_t offset, \
      cuda_allocation allocation, unsigned long long flags) \
    X(memory_unmap, cuMemUnmap, void *address, size_t bytes) \
    X(memory_set_access, cuMemSetAccess, void *address, size_t bytes, \
      const struct cuda_access *access, size_t count) \
    X(memory_fill, cuMemsetD8Async, void *address, unsigned char value, size_t bytes, \
      cuda_stream stream) \
    X(host_register, cuMemHostRegister_v2, void *address, size_t bytes, unsigned flags) \
    X(host_unregister, cuMemHostUnregister, void *address) \
    X(pointer_attribute, cuPointerGetAttribute, void *value, int attribute, const void *address) \
    X(copy, cuMemcpyAsync, void *target, const void *source, size_t bytes, cuda_stream stream) \
    X(copy_2d, cuMemcpy2DUnaligned_v2, const struct cuda_copy_2d *copy) \
    X(stream_create, cuStreamCreate, cuda_stream *stream, unsigned flags) \
    X(stream_destroy, cuStreamDestroy_v2, cuda_stream stream) \
    X(stream_wait, cuStreamSynchronize, cuda_stream stream) \
    X(event_create, cuEventCreate, cuda_event *event, unsigned flags) \
    X(event_destroy, cuEventDestroy_v2, cuda_event event) \
    X(event_record, cuEventRecord, cuda_event event, cuda_stream stream) \
    X(event_query, cuEventQuery, cuda_event event) \
    X(module_load, cuModuleLoadData, cuda_module *module, const void *image) \
    X(module_unload, cuModuleUnload, cuda_module module) \
    X(module_function, cuModuleGetFunction, cuda_function *function, cuda_module module, \
      const char *name) \
    X(launch, cuLaunchKernel, cuda_function function, unsigned grid_x, unsigned grid_y, \
      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, \
      unsigned shared_bytes, cuda_stream stream, void **arguments, void **extra)
/* clang-format on */

struct cuda_driver {
#define X(member, symbol, ...) int (*(member))(__VA_ARGS__);
    CUDA_FUNCTIONS(X)
#undef X
    /* NULL before CUDA 12.5. */
    int (*context_record_event)(cuda_context context, cuda_event event);
    /* NULL before CUDA 13. */
    int (*copy_batch)(void *const *targets, const void *const *sources, const size_t *sizes,
                      size_t count, const struct cuda_copy_attributes *attributes,
                      const size_t *attribute_starts, size_t attribute_count, cuda_stream stream);
};

/* Valid once cuda_count_devices has found a GPU. */
extern struct cuda_driver cuda;

/*
 * Loads and starts the driver on the first call. No driver and no GPU both count as zero; a driver
 * that is there but does not work is an error, so that nothing falls back to the CPU unnoticed.
 */
MUST_CHECK bool cuda_count_devices(int *count, struct error *error);

/* True for CUDA_OK. Otherwise the error reads "cannot <action>: <the driver's words>". */
MUST_CHECK bool cuda_check(int result, const char *action, struct error *error);

enum {
    CUDA_UUID_SIZE = 41
};

/* Spelled as nvidia-smi spells it. */
MUST_CHECK bool cuda_device_uuid(int ordinal, char uuid[CUDA_UUID_SIZE], struct error *error);

bool cuda_exports_descriptors(int ordinal);

/* Maps an allocation into reserved addresses. Gives up `allocation`, also on failure. */
MUST_CHECK bool cuda_map(cuda_allocation allocation, void *address, size_t bytes, int ordinal,
                         int access, struct error *error);
