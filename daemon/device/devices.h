/* The daemon's devices: the host, then each GPU that the driver shows. */
#pragma once

#include "daemon/device/device.h"

struct devices_options {
    struct amount host_budget;
    struct amount gpu_budget;
    unsigned threads;  /* 0 for one on each core */
    bool has_gpu_list; /* otherwise all are used */
    const int *gpus;
    size_t gpu_count;
    struct keeper *keeper; /* or NULL */
};

struct devices {
    size_t count;
    struct device **all;
    struct device *host;
    struct keeper *keeper;
    struct keeper no_keeper;
    struct error gpu_problem; /* why a GPU is missing, if one is */
};

/* A driver that does not work is logged, and is an error only for a client that asks for a GPU. */
MUST_CHECK struct devices *devices_create(uv_loop_t *loop, const struct devices_options *options,
                                          struct error *error);
void devices_destroy(struct devices *devices);

MUST_CHECK struct device *devices_find(const struct devices *devices, const char *id,
                                       struct error *error);
