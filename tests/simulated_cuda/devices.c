/* Starting the driver, its GPUs, and each thread's stack of contexts. */
#include "tests/simulated_cuda/driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    GPUS_MAX = 16,
    STACK_DEPTH_MAX = 8,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t owner;
static struct cuda_context contexts[GPUS_MAX];
static int gpu_count;

static _Thread_local cuda_context stack[STACK_DEPTH_MAX];
static _Thread_local size_t stack_depth;

int refuse(int result, const char *function, const char *rule)
{
    fprintf(stderr, "simulated CUDA: %s requires %s\n", function, rule);
    return result;
}

static int check_context(void)
{
    REQUIRE(context_current() && context_current()->references, CUDA_INVALID_CONTEXT);
    return context_current()->failure;
}

int call_begin(const char *function, bool needs_context)
{
    /* Before the lock, which a forked child may have inherited in any state. */
    if (owner != getpid()) {
        return CUDA_NOT_INITIALIZED;
    }
    int result = simulated_cuda_interference ? simulated_cuda_interference(function) : CUDA_OK;
    if (result != CUDA_OK) {
        return result;
    }
    pthread_mutex_lock(&mutex);
    result = needs_context ? check_context() : CUDA_OK;
    if (result != CUDA_OK) {
        pthread_mutex_unlock(&mutex);
    }
    return result;
}

void call_end(const int *begun)
{
    if (*begun == CUDA_OK) {
        pthread_mutex_unlock(&mutex);
    }
}

static void find_gpus(void)
{
    const char *wanted = getenv("GPUFEED_SIMULATED_GPUS");
    long present = wanted ? strtol(wanted, NULL, 10) : 0;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (; gpu_count < MIN(present, GPUS_MAX); gpu_count++) {
        char *end = NULL;
        long number = visible ? strtol(visible, &end, 10) : gpu_count;
        if ((visible && end == visible) || number < 0 || number >= present) {
            break;
        }
        visible = visible ? end + (*end == ',') : NULL;
        contexts[gpu_count] = (struct cuda_context){.ordinal = gpu_count, .number = (int)number};
    }
    owner = gpu_count ? getpid() : 0;
}

int cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(flags == 0, CUDA_INVALID_VALUE);
    pthread_once(&once, find_gpus);
    if (!gpu_count) {
        return CUDA_NO_DEVICE;
    }
    return owner == getpid() ? CUDA_OK : CUDA_NOT_INITIALIZED;
}

int cuGetErrorString(int result, const char **text)
{
    *text = result == CUDA_OUT_OF_MEMORY ? "out of memory" : "the simulated driver refuses";
    return CUDA_OK;
}

/* ---- Devices ---- */

cuda_context context_of_device(int ordinal)
{
    return ordinal >= 0 && ordinal < gpu_count ? &contexts[ordinal] : NULL;
}

#define BEGIN_DEVICE_CALL(device) \
    BEGIN_CALL(WITHOUT_CONTEXT);  \
    REQUIRE(context_of_device(device), CUDA_INVALID_DEVICE)

int cuDeviceGetCount(int *count)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    *count = gpu_count;
    return CUDA_OK;
}

int cuDeviceGet(int *device, int ordinal)
{
    BEGIN_DEVICE_CALL(ordinal);
    *device = ordinal;
    return CUDA_OK;
}

int cuDeviceGetName(char *name, int size, int device)
{
    BEGIN_DEVICE_CALL(device);
    snprintf(name, (size_t)size, "Simulated GPU");
    return CUDA_OK;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device)
{
    BEGIN_DEVICE_CALL(device);
    memset(uuid, 0x51, 15);
    uuid[15] = (unsigned char)contexts[device].number;
    return CUDA_OK;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    BEGIN_DEVICE_CALL(device);
    *bytes = GPU_BYTES;
    return CUDA_OK;
}

bool exports_descriptors(void)
{
    const char *setting = getenv("GPUFEED_SIMULATED_NO_DESCRIPTORS");
    return !setting || strcmp(setting, "1") != 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    BEGIN_DEVICE_CALL(device);
    REQUIRE(attribute == CUDA_DEVICE_EXPORTS_DESCRIPTORS, CUDA_INVALID_VALUE);
    *value = exports_descriptors();
    return CUDA_OK;
}

/* ---- Contexts ---- */

int cuDevicePrimaryCtxRetain(cuda_context *context, int device)
{
    BEGIN_DEVICE_CALL(device);
    contexts[device].references++;
    *context = &contexts[device];
    return CUDA_OK;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    BEGIN_DEVICE_CALL(device);
    REQUIRE(contexts[device].references, CUDA_INVALID_CONTEXT);
    contexts[device].references--;
    return CUDA_OK;
}

int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags)
{
    BEGIN_DEVICE_CALL(device);
    return CUDA_OK;
}

cuda_context context_current(void)
{
    return stack_depth ? stack[stack_depth - 1] : NULL;
}

int cuCtxSetCurrent(cuda_context context)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    stack_depth -= stack_depth > 0;
    if (context) {
        stack[stack_depth++] = context;
    }
    return CUDA_OK;
}

int cuCtxPushCurrent_v2(cuda_context context)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(context && stack_depth < STACK_DEPTH_MAX, CUDA_INVALID_VALUE);
    stack[stack_depth++] = context;
    return CUDA_OK;
}

int cuCtxPopCurrent_v2(cuda_context *context)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(stack_depth, CUDA_INVALID_CONTEXT);
    *context = stack[--stack_depth];
    return CUDA_OK;
}

/* This is how to ask whether there is a context, so having none breaks no rule. */
int cuCtxGetDevice(int *device)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    if (!context_current()) {
        return CUDA_INVALID_CONTEXT;
    }
    *device = context_current()->ordinal;
    return CUDA_OK;
}
