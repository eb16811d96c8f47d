/* The host as a device: sealed memfds, and kernels that run on the calling thread. */
#include "base/crew.h"
#include "base/memory.h"
#include "daemon/core/buffer.h"
#include "daemon/core/memfd.h"
#include "daemon/device/segment.h"
#include "kernels/host/kernels.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1's, which older headers lack */
#endif

#define SLICE_BYTES (8 * MIB)

static void host_destroy(struct device *device)
{
    free(device);
}

/* The kernel takes pages from its own caches, so the budget is all there is to go by. */
static bool host_can_spare(struct device *device, uint64_t bytes, struct error *error)
{
    return true;
}

static uint8_t *host_reserve(struct device *device, uint64_t bytes, struct error *error)
{
    return reserve_addresses(bytes, error);
}

static void host_unreserve(struct device *device, uint8_t *address, uint64_t bytes)
{
    munmap(address, bytes);
}

static bool host_map(struct device *device, uint8_t *address, uint64_t bytes, int *descriptor,
                     struct error *error)
{
    int file = memfd_make("gpufeed", bytes, error);
    if (file < 0) {
        return false;
    }
    if (fcntl(file, F_ADD_SEALS, F_SEAL_SEAL) < 0 ||
        mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
            MAP_FAILED) {
        error_set_system(error, errno, "cannot allocate %s of host memory", size_text(bytes).text);
        close(file);
        return false;
    }
    *descriptor = file;
    return true;
}

static bool host_adopt(struct device *device, uint8_t *address, uint64_t bytes, int descriptor,
                       struct error *error)
{
    uint64_t size = 0;
    if (!memfd_check(descriptor, F_SEAL_SHRINK, &size) || size != bytes) {
        return fail(error, ERROR_INVALID, "a segment is not sealed memory of %s",
                    size_text(bytes).text);
    }
    return mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) !=
               MAP_FAILED ||
           fail_system(error, errno, "cannot map %s", size_text(bytes).text);
}

struct population {
    uint8_t *address;
    uint64_t bytes;
    _Atomic uint64_t taken;
};

/* Unlike MADV_HUGEPAGE, this needs no setting for shared memory. A refusal leaves small pages. */
static void *populate_slices(void *context)
{
    struct population *population = context;
    uint64_t first = 0;
    while ((first = atomic_fetch_add(&population->taken, SLICE_BYTES)) < population->bytes) {
        const uint64_t end = MIN(first + SLICE_BYTES, population->bytes);
        for (uint64_t offset = first; offset + HUGE_PAGE_BYTES <= end; offset += HUGE_PAGE_BYTES) {
            population->address[offset] = 0; /* a range with no page at all is passed over */
        }
        (void)madvise(population->address + first, end - first, MADV_COLLAPSE);
    }
    return NULL;
}

/* Clearing the pages takes longer than filling them, and the other workers are waiting for it. */
void host_populate(const struct segment *segment)
{
    struct population population = {segment->address, segment->bytes, 0};
    const uint64_t slices = divide_up(segment->bytes, SLICE_BYTES);
    crew_run((unsigned)MIN(slices, pool_threads(segment->device->pool)), populate_slices,
             &population);
}

static void host_unmap(struct device *device, uint8_t *address, uint64_t bytes)
{
    /* Not munmap, which would let another thread's mapping into the reserved range. */
    (void)mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
               -1, 0);
}

static bool host_copy(struct device *device, void *target, const void *source, uint64_t bytes,
                      struct error *error)
{
    memcpy(target, source, bytes);
    return true;
}

static bool host_run(struct device *device, const struct launch *launch, struct error *error)
{
    return host_launch(launch, error);
}

static bool host_wait(struct device *device, struct error *error)
{
    return true;
}

static const struct device_operations operations = {
    .destroy = host_destroy,
    .can_spare = host_can_spare,
    .reserve = host_reserve,
    .unreserve = host_unreserve,
    .map = host_map,
    .adopt = host_adopt,
    .unmap = host_unmap,
    .copy = host_copy,
    .launch = host_run,
    .wait = host_wait,
};

static uint64_t usable_memory(void)
{
    uint64_t limit = uv_get_constrained_memory();
    return MIN(uv_get_total_memory(), limit ? limit : UINT64_MAX);
}

static unsigned usable_cores(void)
{
    cpu_set_t cores;
    return (unsigned)(sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                      : CPU_SETSIZE);
}

struct device *host_device_create(uv_loop_t *loop, struct amount budget, unsigned threads,
                                  struct error *error)
{
    struct device *device = allocate(1, sizeof *device, error);
    if (!device) {
        return NULL;
    }
    threads = threads ? threads : usable_cores();
    *device = (struct device){
        .operations = &operations,
        .id = "cpu",
        .name = "host",
        .host = device,
        .ledger = {.name = "host",
                   .option = "--host-memory",
                   .budget = amount_of(budget, usable_memory())},
        .has_descriptors = true,
        .granularity = (uint64_t)getpagesize(),
        /* Nobody takes turns here, so a group need only keep the threads busy. */
        .group_samples = UINT64_C(4) * threads,
        .group_bytes = 4 * MIB,
        .pool = pool_create(loop, "worker", threads, error),
    };
    if (!device->pool) {
        free(device);
        return NULL;
    }
    buffers_prepare(device->ledger.budget);
    return device;
}
