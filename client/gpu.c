#include "client/gpu.h"

#include "client/api.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    GPUS_MAX = 64
};

/* Retained for the life of the process, since arrays may outlive everything else. */
static _Atomic cuda_context contexts[GPUS_MAX];

static bool check_ordinal(long ordinal, struct error *error)
{
    int count = 0;
    if (!cuda_count_devices(&count, error)) {
        return false;
    }
    if (!count) {
        return fail(
            error, ERROR_DEVICE,
            "this process sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or ask for "
            "the device \"cpu\"");
    }
    if (ordinal < 0 || ordinal >= count || ordinal >= GPUS_MAX) {
        return fail(error, ERROR_DEVICE, "there is no cuda:%ld; this process sees %d GPU%s",
                    ordinal, count, count == 1 ? "" : "s");
    }
    int handle = 0;
    return cuda.device_get(&handle, (int)ordinal) != CUDA_NOT_INITIALIZED ||
           fail(
               error, ERROR_DEVICE,
               "CUDA cannot be used in a child that was forked after it started; start the process "
               "with \"spawn\", or ask for the device \"cpu\"");
}

static bool find_current(int *device, struct error *error)
{
    if (!check_ordinal(0, error)) {
        return false;
    }
    if (cuda.context_device(device) != CUDA_OK) {
        *device = 0;
    }
    return true;
}

bool device_find(const char *name, int *device, struct error *error)
{
    static const char prefix[] = "cuda:";
    int count = 0;
    if (!name && !cuda_count_devices(&count, error)) {
        return false;
    }
    if (name ? !strcmp(name, "cpu") : !count) {
        *device = GF_HOST;
        return true;
    }
    if (!name || !strcmp(name, "cuda")) {
        return find_current(device, error);
    }

    const char *digits = strncmp(name, prefix, strlen(prefix)) ? "" : name + strlen(prefix);
    if (!*digits || digits[strspn(digits, "0123456789")]) {
        return fail(error, ERROR_INVALID,
                    "'%s' is not a device; use \"cuda\", \"cuda:N\" or \"cpu\"", name);
    }
    long ordinal = strtol(digits, NULL, 10);
    if (!check_ordinal(ordinal, error)) {
        return false;
    }
    *device = (int)ordinal;
    return true;
}

bool device_identify(int device, char id[CUDA_UUID_SIZE], struct error *error)
{
    memcpy(id, "cpu", sizeof "cpu");
    return device == GF_HOST ||
           (check_ordinal(device, error) && cuda_device_uuid(device, id, error));
}

cuda_context gpu_enter(int device, struct error *error)
{
    cuda_context context = device >= 0 && device < GPUS_MAX ? contexts[device] : NULL;
    if (!context) {
        int handle = 0;
        if (!check_ordinal(device, error) ||
            !cuda_check(cuda.device_get(&handle, device), "find the GPU", error) ||
            !cuda_check(cuda.primary_retain(&context, handle), "start the GPU", error)) {
            return NULL;
        }
        contexts[device] = context;
    }
    return cuda_check(cuda.context_push(context), "enter the GPU's context", error) ? context
                                                                                    : NULL;
}

void gpu_leave(void)
{
    cuda_context context = NULL;
    cuda.context_pop(&context);
}

bool gpu_wait(int device, struct error *error)
{
    if (!gpu_enter(device, error)) {
        return false;
    }
    int result = cuda.context_wait();
    gpu_leave();
    return cuda_check(result, "wait for the GPU", error);
}

gf_status gf_device_find(const char *name, int *device)
{
    return status_of(device_find(name, device, last_error()));
}

gf_status gf_device_wait(int device)
{
    return status_of(device == GF_HOST || gpu_wait(device, last_error()));
}

gf_status gf_device_of(const void *address, int *device)
{
    struct error *error = last_error();
    return status_of(
        check_ordinal(0, error) &&
        cuda_check(cuda.pointer_attribute(device, CUDA_POINTER_DEVICE_ORDINAL, address),
                   "find the GPU of an array", error));
}
