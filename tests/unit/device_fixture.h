/* The host and the simulated GPUs. A test must give back all that it takes from them. */
#pragma once

#include "daemon/device/devices.h"
#include "kernels/cuda/grid.h"

#include "tests/unit/loop_fixture.h"

#define BUDGET (64 * MIB)

static struct devices *devices;
static struct device *host;

static inline int open_devices(void **state)
{
    const struct devices_options options = {{.bytes = BUDGET}, {.bytes = BUDGET}, .threads = 1};
    open_loop();
    assert_succeeds(devices = devices_create(&loop, &options, &error));
    host = devices->host;
    return 0;
}

static inline int close_devices(void **state)
{
    run_loop();
    for (size_t index = 0; index < devices->count; index++) {
        assert_int_equal(devices->all[index]->ledger.used, 0);
    }
    devices_destroy(devices);
    close_loop();
    return 0;
}

/* Skips the test where there is none, as when it is run by hand without the simulated driver. */
static inline struct device *need_gpu(void)
{
    if (devices->count < 2 || !cuda_image_size) {
        skip();
    }
    return devices->all[1];
}

/* Through a copy, since a real GPU's memory cannot be read in place. */
static inline void assert_holds(struct device *device, const uint8_t *address,
                                const uint8_t *expected, size_t bytes)
{
    static uint8_t found[8 * MIB];
    assert_in_range(bytes, 1, sizeof found);
    assert_succeeds(device->operations->copy(device, found, address, bytes, &error));
    assert_succeeds(device->operations->wait(device, &error));
    assert_memory_equal(found, expected, bytes);
}
