#include "base/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct cuda_driver cuda;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static struct error load_error;
static int device_count;

static bool find_function(void *library, const char *symbol, void *member)
{
    void *function = dlsym(library, symbol);
    memcpy(member, &function, sizeof function);
    return function != NULL;
}

static void load(void)
{
    static const struct {
        const char *symbol;
        void *member;
    } functions[] = {
#define X(member, symbol, ...) {#symbol, &cuda.member},
        CUDA_FUNCTIONS(X)
#undef X
    };

    /* Never closed: the driver has threads of its own. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return;
    }
    for (size_t index = 0; index < sizeof functions / sizeof functions[0]; index++) {
        if (!find_function(library, functions[index].symbol, functions[index].member)) {
            error_set(&load_error, ERROR_DEVICE,
                      "the NVIDIA driver has no %s; install one for CUDA 12 or later",
                      functions[index].symbol);
            return;
        }
    }
    find_function(library, "cuCtxRecordEvent", &cuda.context_record_event);
    find_function(library, "cuMemcpyBatchAsync_v2", &cuda.copy_batch);

    int result = cuda.initialize(0);
    if (result == CUDA_NO_DEVICE || result == CUDA_STUB_LIBRARY) {
        return;
    }
    if (!cuda_check(result, "start the NVIDIA driver", &load_error) ||
        !cuda_check(cuda.device_count(&device_count), "count the GPUs", &load_error)) {
        device_count = 0;
    }
}

bool cuda_count_devices(int *count, struct error *error)
{
    pthread_once(&load_once, load);
    *count = device_count;
    if (load_error.code) {
        *error = load_error;
        return false;
    }
    return true;
}

bool cuda_check(int result, const char *action, struct error *error)
{
    if (result == CUDA_OK) {
        return true;
    }
    const char *text = NULL;
    cuda.error_string(result, &text);
    return fail(error, result == CUDA_OUT_OF_MEMORY ? ERROR_MEMORY : ERROR_DEVICE,
                "cannot %s: %s (CUDA error %d)", action, text ? text : "unknown error", result);
}

bool cuda_device_uuid(int ordinal, char uuid[CUDA_UUID_SIZE], struct error *error)
{
    int device = 0;
    unsigned char bytes[16];
    if (!cuda_check(cuda.device_get(&device, ordinal), "find the GPU", error) ||
        !cuda_check(cuda.device_uuid(bytes, device), "identify the GPU", error)) {
        return false;
    }
    int used = snprintf(uuid, CUDA_UUID_SIZE, "GPU");
    for (size_t index = 0; index < sizeof bytes; index++) {
        bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        used += snprintf(uuid + used, (size_t)(CUDA_UUID_SIZE - used), "%s%02x",
                         starts_group ? "-" : "", bytes[index]);
    }
    return true;
}

bool cuda_exports_descriptors(int ordinal)
{
    int device = 0;
    int exports = 0;
    return cuda.device_get(&device, ordinal) == CUDA_OK &&
           cuda.device_attribute(&exports, CUDA_DEVICE_EXPORTS_DESCRIPTORS, device) == CUDA_OK &&
           exports;
}

bool cuda_map(cuda_allocation allocation, void *address, size_t bytes, int ordinal, int access,
              struct error *error)
{
    int result = cuda.memory_map(address, bytes, 0, allocation, 0);
    /* The mapping holds the memory from here on. */
    cuda.memory_release(allocation);
    if (result == CUDA_OK) {
        const struct cuda_access rights = {{CUDA_LOCATION_DEVICE, ordinal}, access};
        result = cuda.memory_set_access(address, bytes, &rights, 1);
        if (result != CUDA_OK) {
            cuda.memory_unmap(address, bytes);
        }
    }
    return cuda_check(result, "map GPU memory", error);
}
