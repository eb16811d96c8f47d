/* This process's GPUs. The library works in a GPU's primary context, as the frameworks do. */
#pragma once

#include "base/cuda_driver.h"

MUST_CHECK bool device_find(const char *name, int *device, struct error *error);

/* What the daemon calls the device. Ordinals differ between processes, so it is a UUID. */
MUST_CHECK bool device_identify(int device, char id[CUDA_UUID_SIZE], struct error *error);

/* Makes the GPU's context current until gpu_leave, which restores the caller's. NULL on failure. */
MUST_CHECK cuda_context gpu_enter(int device, struct error *error);
void gpu_leave(void);

/* Waits for all work that this process has queued on the GPU. */
MUST_CHECK bool gpu_wait(int device, struct error *error);
