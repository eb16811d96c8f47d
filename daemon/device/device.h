/*
 * Memory and launches behind one small table, for the host and for each GPU.
 *
 * Any thread but the loop's may call the operations. Copies and launches go to a queue that is the
 * calling thread's own, and are finished only when `wait` has returned on that thread.
 */
#pragma once

#include "base/cuda_driver.h"
#include "base/size.h"
#include "daemon/core/keeper.h"
#include "daemon/core/ledger.h"
#include "daemon/core/pool.h"
#include "kernels/launch.h"

/* With a label, the name of a keepsake that says that a GPU's memory is not to be trusted. */
#define FAULT_NAME "fault.%s"

struct device;

enum {
    COPIES_MAX = 256,
    DEVICE_LABEL_SIZE = 8,
    EXIT_GPU_FAULT = 70,
};

/* From pinned host memory to a GPU, in no particular order. */
struct copies {
    void *targets[COPIES_MAX];
    const void *sources[COPIES_MAX];
    size_t sizes[COPIES_MAX];
    size_t count;
    /* One call for all is several times as fast, but takes turns on the GPU from its trainers. */
    bool is_urgent;
};

struct device_operations {
    void (*destroy)(struct device *device);

    /* Fails if a cache that took this much would leave too little for other processes. */
    bool (*can_spare)(struct device *device, uint64_t bytes, struct error *error);

    /* A range of addresses with no memory behind it. */
    uint8_t *(*reserve)(struct device *device, uint64_t bytes, struct error *error);
    void (*unreserve)(struct device *device, uint8_t *address, uint64_t bytes);

    /* Puts zeroed memory behind reserved addresses, and gives a descriptor that shares it. */
    bool (*map)(struct device *device, uint8_t *address, uint64_t bytes, int *descriptor,
                struct error *error);
    /* Puts memory there that an earlier daemon made. The descriptor stays the caller's. */
    bool (*adopt)(struct device *device, uint8_t *address, uint64_t bytes, int descriptor,
                  struct error *error);
    void (*unmap)(struct device *device, uint8_t *address, uint64_t bytes);

    /* Zeroed memory that is shared by a classic CUDA IPC handle. NULL for the host. */
    uint8_t *(*allocate_classic)(struct device *device, uint64_t bytes,
                                 struct cuda_classic_handle *handle, struct error *error);
    void (*free_classic)(struct device *device, uint8_t *address);

    /* Lets every GPU's copy engine reach host memory. NULL for the host itself. */
    bool (*pin)(struct device *device, uint8_t *address, uint64_t bytes, struct error *error);
    void (*unpin)(struct device *device, uint8_t *address);

    /* Either side may be this device's memory or the host's. */
    bool (*copy)(struct device *device, void *target, const void *source, uint64_t bytes,
                 struct error *error);
    /* NULL for the host. */
    bool (*copy_many)(struct device *device, const struct copies *copies, struct error *error);
    bool (*launch)(struct device *device, const struct launch *launch, struct error *error);
    /* See nvcomp.h. Only for a device that `decompresses`. */
    bool (*measure_expansion)(struct device *device, struct expansion *expansion,
                              struct error *error);
    bool (*decompress)(struct device *device, const struct expansion *expansion,
                       struct error *error);
    bool (*wait)(struct device *device, struct error *error);
};

struct device {
    const struct device_operations *operations;
    char id[48]; /* "cpu" or a UUID */
    char name[128];
    char label[DEVICE_LABEL_SIZE]; /* a short form of the id, for the names of keepsakes */
    size_t index;                  /* among the daemon's devices; the host is 0 */
    int ordinal;                   /* CUDA's, for a GPU */
    struct keeper *keeper;
    struct device *host;
    struct ledger ledger;
    uint64_t granularity; /* of reservations and mappings */
    bool has_descriptors; /* otherwise `map` gives -1, and only classic memory is shared */
    bool decompresses;

    /* After it refused a cache what the budget allowed, it is not asked again for a while. */
    _Atomic uint64_t full_until;
    _Atomic bool is_known_full;

    /* How much a loader should make at once here: so many samples, or bytes if that is more. */
    uint64_t group_samples;
    uint64_t group_bytes;

    /* The threads that make batches, and a lane for each. */
    struct pool *pool;
    struct lanes *lanes;
    /* For those of the host's workers that may have this device index JPEG. */
    struct lanes *index_lanes;
};

static inline bool device_is_host(const struct device *device)
{
    return device == device->host;
}

/* The one that copies between the two. */
static inline struct device *device_between(struct device *one, struct device *other)
{
    return device_is_host(one) ? other : one;
}

/* Waits even if not all was `queued`, since the rest may be under way. The first error stands. */
MUST_CHECK static inline bool device_finish(struct device *device, bool queued, struct error *error)
{
    struct error later;
    return device->operations->wait(device, queued ? error : &later) && queued;
}

static inline void copies_add(struct copies *copies, void *target, const void *source, size_t bytes)
{
    copies->targets[copies->count] = target;
    copies->sources[copies->count] = source;
    copies->sizes[copies->count++] = bytes;
}

/* Leaves none. */
MUST_CHECK static inline bool copies_queue(struct copies *copies, struct device *gpu,
                                           struct error *error)
{
    bool queued = !copies->count || gpu->operations->copy_many(gpu, copies, error);
    copies->count = 0;
    return queued;
}

MUST_CHECK struct device *host_device_create(uv_loop_t *loop, struct amount budget,
                                             unsigned threads, struct error *error);

/* Gives new host memory huge pages, which are far quicker to fill, to pin and to read at random. */
struct segment;
void host_populate(const struct segment *segment);

/* Makes no context; that waits until the GPU is first used. */
MUST_CHECK struct device *cuda_device_create(uv_loop_t *loop, int ordinal, struct amount budget,
                                             struct device *host, struct error *error);
