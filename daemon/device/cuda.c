/* A GPU as a device: exported allocations in its primary context, and a stream for each thread. */
#include "base/cuda_driver.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/device/device.h"
#include "daemon/device/nvcomp.h"
#include "kernels/cuda/grid.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Caches leave a sixteenth of a card free, within these bounds. A new context needs the least. */
#define SPARED_BYTES_MIN (512 * MIB)
#define SPARED_BYTES_MAX (2 * GIB)

/* Groups are planned and cross the bus while others are in the kernels. */
enum {
    CUDA_LANES = 4,
    LANES_SHARE_OF_BUDGET = 8,
};

struct cuda_device {
    struct device device;
    int handle;
    struct cuda_allocation_properties allocation;

    pthread_mutex_t mutex; /* held while the context starts */
    _Atomic bool started;
    cuda_context context;
    cuda_module module;
    cuda_function functions[FUNCTION_COUNT];
};

static struct cuda_device *cuda_device_of(struct device *device)
{
    return CONTAINER_OF(device, struct cuda_device, device);
}

static bool load_kernels(struct cuda_device *gpu, struct error *error)
{
    if (!cuda_check(cuda.context_set(gpu->context), "enter the GPU's context", error) ||
        !cuda_check(cuda.module_load(&gpu->module, cuda_image), "load the kernels", error)) {
        error_append(error, "; build gpufeed with a CUDA toolkit that suits this driver and GPU");
        return false;
    }
    for (size_t index = 0; index < FUNCTION_COUNT; index++) {
        int result =
            cuda.module_function(&gpu->functions[index], gpu->module, cuda_function_names[index]);
        if (!cuda_check(result, "find a kernel", error)) {
            cuda.module_unload(gpu->module);
            return false;
        }
    }
    return true;
}

static bool start(struct cuda_device *gpu, struct error *error)
{
    if (!cuda_image_size) {
        return fail(error, ERROR_DEVICE,
                    "this daemon was built without nvcc, so it cannot use a GPU; install the CUDA "
                    "toolkit and build it again, or ask for the device \"cpu\"");
    }

    /* By default a wait spins, which would cost the trainers a core. */
    cuda.primary_set_flags(gpu->handle, CUDA_CONTEXT_BLOCKING_WAITS);
    if (!cuda_check(cuda.primary_retain(&gpu->context, gpu->handle), "start the GPU", error)) {
        return false;
    }
    if (!load_kernels(gpu, error)) {
        cuda.primary_release(gpu->handle);
        return false;
    }
    log_info("using %s (%s), with a budget of %s", gpu->device.name, gpu->device.id,
             size_text(gpu->device.ledger.budget).text);
    return true;
}

/* Makes the GPU the calling thread's, and starts it if this is its first use. */
static bool enter(struct device *device, struct error *error)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (!gpu->started) {
        pthread_mutex_lock(&gpu->mutex);
        bool started = gpu->started || start(gpu, error);
        gpu->started = started;
        pthread_mutex_unlock(&gpu->mutex);
        if (!started) {
            return false;
        }
    }
    return cuda_check(cuda.context_set(gpu->context), "enter the GPU's context", error);
}

/* For undoing what only a started GPU can have done. */
static void reenter(struct device *device)
{
    cuda.context_set(cuda_device_of(device)->context);
}

static void cuda_destroy(struct device *device)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (gpu->started) {
        reenter(device);
        cuda.module_unload(gpu->module);
        cuda.primary_release(gpu->handle);
    }
    pthread_mutex_destroy(&gpu->mutex);
    free(gpu);
}

static bool cuda_can_spare(struct device *device, uint64_t bytes, struct error *error)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (!enter(device, error) ||
        !cuda_check(cuda.memory_info(&free_bytes, &total_bytes), "query the GPU", error)) {
        return false;
    }
    uint64_t left = clamp(total_bytes / 16, SPARED_BYTES_MIN, SPARED_BYTES_MAX);
    return free_bytes >= bytes + left ||
           fail(error, ERROR_MEMORY, "only %s of it is free, and %s is left to other processes",
                size_text(free_bytes).text, size_text(left).text);
}

static uint8_t *cuda_reserve(struct device *device, uint64_t bytes, struct error *error)
{
    void *address = NULL;
    if (!enter(device, error) || !cuda_check(cuda.address_reserve(&address, bytes, 0, NULL, 0),
                                             "reserve GPU addresses", error)) {
        return NULL;
    }
    return address;
}

static void cuda_unreserve(struct device *device, uint8_t *address, uint64_t bytes)
{
    reenter(device);
    cuda.address_free(address, bytes);
}

static void cuda_unmap(struct device *device, uint8_t *address, uint64_t bytes)
{
    reenter(device);
    cuda.memory_unmap(address, bytes);
}

/* A fault spoils the context for good, and the kernel that made it may have written anywhere. */
static _Noreturn void leave_after_fault(const struct device *device, const struct error *error)
{
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&first);
    char name[KEEPSAKE_NAME_SIZE];
    snprintf(name, sizeof name, FAULT_NAME, device->label);
    device->keeper->keep(name, memfd_create("gpufeed-fault", MFD_CLOEXEC));
    log_error("%s: %s; the daemon must start again", device->name, error->message);
    _exit(EXIT_GPU_FAULT);
}

static bool try_waiting(struct device *device, struct error *error)
{
    return enter(device, error) &&
           cuda_check(cuda.stream_wait(CUDA_THREAD_STREAM), "finish work on the GPU", error);
}

static bool cuda_wait(struct device *device, struct error *error)
{
    if (try_waiting(device, error)) {
        return true;
    }
    if (cuda_device_of(device)->started && !try_waiting(device, error)) {
        leave_after_fault(device, error);
    }
    return false;
}

/* The driver may hand back what this process freed, which was another client's. */
static bool clear(struct device *device, uint8_t *address, uint64_t bytes, struct error *error)
{
    return cuda_check(cuda.memory_fill(address, 0, bytes, CUDA_THREAD_STREAM), "clear GPU memory",
                      error) &&
           cuda_wait(device, error);
}

static bool cuda_allocate(struct device *device, uint8_t *address, uint64_t bytes, int *descriptor,
                          struct error *error)
{
    struct cuda_device *gpu = cuda_device_of(device);
    cuda_allocation allocation = 0;
    if (!enter(device, error) ||
        !cuda_check(cuda.memory_create(&allocation, bytes, &gpu->allocation, 0),
                    "allocate GPU memory", error)) {
        return false;
    }
    *descriptor = -1;
    if (device->has_descriptors &&
        !cuda_check(cuda.memory_export(descriptor, allocation, CUDA_HANDLE_DESCRIPTOR, 0),
                    "export GPU memory", error)) {
        cuda.memory_release(allocation);
        return false;
    }
    if (cuda_map(allocation, address, bytes, gpu->device.ordinal, CUDA_ACCESS_READ_WRITE, error)) {
        if (clear(device, address, bytes, error)) {
            return true;
        }
        cuda_unmap(device, address, bytes);
    }
    if (*descriptor >= 0) {
        close(*descriptor);
    }
    return false;
}

static bool cuda_adopt(struct device *device, uint8_t *address, uint64_t bytes, int descriptor,
                       struct error *error)
{
    cuda_allocation allocation = 0;
    return enter(device, error) &&
           cuda_check(cuda.memory_import(&allocation, descriptor, CUDA_HANDLE_DESCRIPTOR),
                      "import GPU memory", error) &&
           cuda_map(allocation, address, bytes, device->ordinal, CUDA_ACCESS_READ_WRITE, error);
}

static void cuda_free_classic(struct device *device, uint8_t *address)
{
    reenter(device);
    cuda.plain_free(address);
}

static uint8_t *cuda_allocate_classic(struct device *device, uint64_t bytes,
                                      struct cuda_classic_handle *handle, struct error *error)
{
    void *address = NULL;
    if (!enter(device, error) ||
        !cuda_check(cuda.plain_allocate(&address, bytes), "allocate GPU memory", error)) {
        return NULL;
    }
    if (!clear(device, address, bytes, error) ||
        !cuda_check(cuda.classic_export(handle, address), "export GPU memory", error)) {
        cuda_free_classic(device, address);
        return NULL;
    }
    return address;
}

static bool cuda_pin(struct device *device, uint8_t *address, uint64_t bytes, struct error *error)
{
    return enter(device, error) &&
           cuda_check(cuda.host_register(address, bytes, CUDA_REGISTER_PORTABLE), "pin host memory",
                      error);
}

static void cuda_unpin(struct device *device, uint8_t *address)
{
    reenter(device);
    cuda.host_unregister(address);
}

static bool cuda_copy(struct device *device, void *target, const void *source, uint64_t bytes,
                      struct error *error)
{
    return enter(device, error) && cuda_check(cuda.copy(target, source, bytes, CUDA_THREAD_STREAM),
                                              "copy to or from the GPU", error);
}

static bool cuda_copy_many(struct device *device, const struct copies *copies, struct error *error)
{
    if (cuda.copy_batch && copies->is_urgent) {
        const struct cuda_copy_attributes attributes = {.order = CUDA_COPY_IN_STREAM_ORDER,
                                                        .flags = CUDA_COPY_BESIDE_KERNELS};
        const size_t start = 0;
        return enter(device, error) &&
               cuda_check(cuda.copy_batch(copies->targets, copies->sources, copies->sizes,
                                          copies->count, &attributes, &start, 1,
                                          CUDA_THREAD_STREAM),
                          "copy to the GPU", error);
    }
    bool queued = true;
    for (size_t index = 0; queued && index < copies->count; index++) {
        queued = cuda_copy(device, copies->targets[index], copies->sources[index],
                           copies->sizes[index], error);
    }
    return queued;
}

static bool cuda_launch(struct device *device, const struct launch *launch, struct error *error)
{
    if (!enter(device, error)) {
        return false;
    }
    const struct grid grid = grid_for(launch);
    void *arguments[] = {(void *)launch};
    int result = cuda.launch(cuda_device_of(device)->functions[grid.function], grid.blocks[0],
                             grid.blocks[1], grid.blocks[2], grid.threads[0], grid.threads[1],
                             grid.threads[2], 0, CUDA_THREAD_STREAM, arguments, NULL);
    return cuda_check(result, "launch a kernel", error);
}

static bool cuda_measure_expansion(struct device *device, struct expansion *expansion,
                                   struct error *error)
{
    return enter(device, error) && nvcomp_measure(expansion, error);
}

static bool cuda_decompress(struct device *device, const struct expansion *expansion,
                            struct error *error)
{
    return enter(device, error) && nvcomp_decompress(expansion, error);
}

static const struct device_operations operations = {
    .destroy = cuda_destroy,
    .can_spare = cuda_can_spare,
    .reserve = cuda_reserve,
    .unreserve = cuda_unreserve,
    .map = cuda_allocate,
    .adopt = cuda_adopt,
    .unmap = cuda_unmap,
    .allocate_classic = cuda_allocate_classic,
    .free_classic = cuda_free_classic,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .copy = cuda_copy,
    .copy_many = cuda_copy_many,
    .launch = cuda_launch,
    .measure_expansion = cuda_measure_expansion,
    .decompress = cuda_decompress,
    .wait = cuda_wait,
};

static bool describe(struct cuda_device *gpu, struct amount budget, struct error *error)
{
    struct device *device = &gpu->device;
    size_t memory = 0;
    size_t granularity = 0;
    const char *action = "query the GPU";
    if (!cuda_device_uuid(gpu->device.ordinal, device->id, error) ||
        !cuda_check(cuda.device_get(&gpu->handle, gpu->device.ordinal), action, error) ||
        !cuda_check(cuda.device_name(device->name, sizeof device->name, gpu->handle), action,
                    error) ||
        !cuda_check(cuda.device_memory(&memory, gpu->handle), action, error) ||
        !cuda_check(cuda.granularity(&granularity, &gpu->allocation, CUDA_GRANULARITY_MINIMUM),
                    action, error)) {
        return false;
    }
    device->ledger.budget = amount_of(budget, memory);
    device->granularity = granularity;
    return true;
}

struct device *cuda_device_create(uv_loop_t *loop, int ordinal, struct amount budget,
                                  struct device *host, struct error *error)
{
    struct cuda_device *gpu = allocate(1, sizeof *gpu, error);
    if (!gpu) {
        return NULL;
    }
    gpu->device = (struct device){
        .operations = &operations,
        .host = host,
        .ledger = {.name = "GPU", .option = "--device-memory"},
        /* Processes take turns on a GPU, and each turn that the daemon takes costs the trainers. */
        .group_samples = 1024,
        .group_bytes = 32 * MIB,
    };
    gpu->device.ordinal = ordinal;
    gpu->device.has_descriptors = cuda_exports_descriptors(ordinal);
    gpu->device.decompresses = nvcomp_load();
    gpu->allocation = (struct cuda_allocation_properties){
        .type = CUDA_ALLOCATION_PINNED,
        .handle_types = gpu->device.has_descriptors ? CUDA_HANDLE_DESCRIPTOR : 0,
        .location = {CUDA_LOCATION_DEVICE, ordinal},
    };
    pthread_mutex_init(&gpu->mutex, NULL);

    if (describe(gpu, budget, error)) {
        /* A lane takes a page at least, so a small budget has fewer, to leave room for slots. */
        uint64_t lanes =
            gpu->device.ledger.budget / LANES_SHARE_OF_BUDGET / gpu->device.granularity;
        gpu->device.pool = pool_create(loop, "gpu", (unsigned)clamp(lanes, 1, CUDA_LANES), error);
    }
    if (!gpu->device.pool) {
        cuda_destroy(&gpu->device);
        return NULL;
    }
    return &gpu->device;
}
