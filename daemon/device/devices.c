#include "daemon/device/devices.h"

#include "base/cuda_driver.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/device/lane.h"
#include "kernels/cuda/grid.h"
#include "kernels/mix.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INDEX_LANE_BYTES (8 * MIB)

enum {
    INDEX_LANES_MAX = 16
};

/* A GPU wants a whole group in one launch. A CPU wants its scratch to stay in its cache. */
static struct lanes *create_batch_lanes(struct device *device, struct error *error)
{
    size_t count = pool_threads(device->pool);
    bool is_host = device_is_host(device);
    uint64_t whole = MIN(is_host ? MIB : GIB, device->ledger.budget / 8 / count);
    uint64_t staging =
        MIN(is_host ? 256 * KIB : 128 * MIB, device->host->ledger.budget / 16 / count);
    staging = MIN(staging, whole / 2);
    const struct lane_needs limits = {staging, whole - staging};
    return lanes_create(device, device->pool, count, limits, error);
}

/* They only save time, so they take a small share of the budgets or none. */
static struct lanes *create_index_lanes(struct device *device, struct error *error)
{
    struct device *host = device->host;
    uint64_t affordable = MIN(device->ledger.budget, host->ledger.budget) / 32 / INDEX_LANE_BYTES;
    size_t count = device == host ? 0 : MIN(affordable, INDEX_LANES_MAX);
    const struct lane_needs limits = {.staging = INDEX_LANE_BYTES};
    return lanes_create(device, host->pool, count, limits, error);
}

static void keep_nothing(const char *name, int descriptor)
{
}

static void forget_nothing(const char *name)
{
}

static void give_label(struct device *device)
{
    uint64_t hash = 0;
    for (const char *letter = device->id; *letter; letter++) {
        hash = mix_in(hash, (uint64_t)*letter);
    }
    snprintf(device->label, sizeof device->label, "%06x", (unsigned)hash & 0xffffff);
}

static bool is_chosen(const struct devices_options *options, int ordinal)
{
    bool is_listed = false;
    for (size_t index = 0; index < options->gpu_count; index++) {
        is_listed |= options->gpus[index] == ordinal;
    }
    return is_listed || !options->has_gpu_list;
}

static bool add(struct devices *devices, struct device *device, struct error *error)
{
    if (!device) {
        return false;
    }
    give_label(device);
    device->keeper = devices->keeper;
    device->index = devices->count;
    devices->all[devices->count++] = device;
    device->lanes = create_batch_lanes(device, error);
    device->index_lanes = create_index_lanes(device, error);
    return device->lanes && device->index_lanes;
}

static bool add_all(struct devices *devices, uv_loop_t *loop, const struct devices_options *options,
                    struct error *error)
{
    int gpu_count = 0;
    if (!cuda_count_devices(&gpu_count, &devices->gpu_problem)) {
        log_warning("%s", devices->gpu_problem.message);
    }
    if (gpu_count && !cuda_image_size) {
        log_warning("this machine has a GPU, but the daemon was built without nvcc; "
                    "install the CUDA toolkit and build it again");
    }

    for (size_t index = 0; index < options->gpu_count; index++) {
        if (options->gpus[index] >= gpu_count) {
            log_warning("gpus: there is no GPU %d", options->gpus[index]);
        }
    }

    devices->no_keeper = (struct keeper){keep_nothing, forget_nothing, false};
    devices->keeper = options->keeper ? options->keeper : &devices->no_keeper;
    devices->all = allocate((size_t)gpu_count + 1, sizeof(struct device *), error);
    if (!devices->all) {
        return false;
    }
    devices->host = host_device_create(loop, options->host_budget, options->threads, error);
    if (!add(devices, devices->host, error)) {
        return false;
    }
    for (int ordinal = 0; ordinal < gpu_count; ordinal++) {
        if (!is_chosen(options, ordinal)) {
            continue;
        }
        struct device *gpu = cuda_device_create(loop, ordinal, options->gpu_budget, devices->host,
                                                &devices->gpu_problem);
        if (!gpu) {
            log_warning("GPU %d: %s", ordinal, devices->gpu_problem.message);
        } else if (!add(devices, gpu, error)) {
            return false;
        }
    }
    return true;
}

struct devices *devices_create(uv_loop_t *loop, const struct devices_options *options,
                               struct error *error)
{
    struct devices *devices = allocate(1, sizeof *devices, error);
    if (devices && !add_all(devices, loop, options, error)) {
        devices_destroy(devices);
        return NULL;
    }
    return devices;
}

void devices_destroy(struct devices *devices)
{
    if (!devices) {
        return;
    }
    /* The host goes last, because the others' staging is its memory. */
    while (devices->count) {
        struct device *device = devices->all[--devices->count];
        lanes_destroy(device->lanes);
        lanes_destroy(device->index_lanes);
        pool_destroy(device->pool);
        device->operations->destroy(device);
    }
    free(devices->all);
    free(devices);
}

struct device *devices_find(const struct devices *devices, const char *id, struct error *error)
{
    for (size_t index = 0; index < devices->count; index++) {
        if (!strcmp(devices->all[index]->id, id)) {
            return devices->all[index];
        }
    }
    error_set(error, ERROR_DEVICE, "the daemon does not have the device %s; %s", id,
              devices->gpu_problem.code
                  ? devices->gpu_problem.message
                  : "start it where CUDA_VISIBLE_DEVICES and `gpus` show that GPU");
    return NULL;
}
