/*
 * A stand-in for libcuda.so.1, so that the GPU paths of the daemon and the client run on a machine
 * with no GPU. Put its folder on LD_LIBRARY_PATH, and set:
 *
 *     GPUFEED_SIMULATED_GPUS   how many GPUs there are; CUDA_VISIBLE_DEVICES may list their numbers
 *     GPUFEED_SIMULATED_BUSY   a path; while it exists, the process seems to have work on its GPUs
 *     GPUFEED_SIMULATED_TAKEN  a path; if it exists, it says how many MiB others take of each GPU
 *     GPUFEED_SIMULATED_FAULT  a path; a launch that finds it removes it, and spoils its context
 *     GPUFEED_SIMULATED_NO_DESCRIPTORS   if 1, the GPUs share memory by classic handles alone
 *
 * It refuses what the real driver refuses, and says why on standard error, in a line that begins
 * "simulated CUDA:". It runs the host's kernels, so it proves nothing about those in kernels/cuda.
 */
#pragma once

#include "base/cuda_driver.h"
#include "base/size.h"
#include "kernels/launch.h"

#pragma GCC visibility push(default)
#define X(member, symbol, ...) int symbol(__VA_ARGS__);
CUDA_FUNCTIONS(X)
#undef X
int cuCtxRecordEvent(cuda_context context, cuda_event event);
int cuMemcpyBatchAsync_v2(void *const *targets, const void *const *sources, const size_t *sizes,
                          size_t count, const struct cuda_copy_attributes *attributes,
                          const size_t *attribute_starts, size_t attribute_count,
                          cuda_stream stream);

/*
 * A program that exports this is asked before each call, which fails with any result but CUDA_OK.
 */
__attribute__((weak)) int simulated_cuda_interference(const char *function);
#pragma GCC visibility pop

#define GPU_BYTES (16 * GIB)
#define GRANULARITY (2 * MIB)
#define FAT_BINARY_MAGIC UINT32_C(0xba55ed50)

/* The results that the product has no need to tell apart. */
enum {
    CUDA_INVALID_VALUE = 1,
    CUDA_INVALID_DEVICE = 101,
    CUDA_INVALID_IMAGE = 200,
    CUDA_INVALID_CONTEXT = 201,
    CUDA_INVALID_HANDLE = 400,
    CUDA_NOT_FOUND = 500,
    CUDA_ILLEGAL_ADDRESS = 700,
    CUDA_ALREADY_REGISTERED = 712,
    CUDA_NOT_REGISTERED = 713,
    CUDA_UNKNOWN = 999,
};

/* A GPU's primary context, which is the only kind. */
struct cuda_context {
    int ordinal;
    int number; /* the same in every process */
    int references;
    int failure; /* of queued work; like a real one, it spoils the context for good */
};

/* ---- Calls. One runs at a time. ---- */

/* Reports a broken rule, and returns `result`. */
int refuse(int result, const char *function, const char *rule);

#define REQUIRE(rule, result)                       \
    do {                                            \
        if (!(rule)) {                              \
            return refuse(result, __func__, #rule); \
        }                                           \
    } while (0)

int call_begin(const char *function, bool needs_context);
void call_end(const int *begun);

/* Opens a function of the API, and holds the driver's lock until it returns. */
#define BEGIN_CALL(needs_context)                                                             \
    __attribute__((cleanup(call_end))) const int begun = call_begin(__func__, needs_context); \
    if (begun != CUDA_OK) {                                                                   \
        return begun;                                                                         \
    }

enum {
    WITHOUT_CONTEXT,
    WITH_CONTEXT,
};

/* Either may be NULL. */
cuda_context context_of_device(int ordinal);
cuda_context context_current(void);

/* ---- Memory ---- */

bool exports_descriptors(void);

enum memory_kind {
    MEMORY_INVALID,
    MEMORY_PAGEABLE,
    MEMORY_REGISTERED,
    MEMORY_DEVICE,
};

/* What a GPU finds at a range that it wants to use with the given CUDA_ACCESS rights. */
enum memory_kind memory_classify(cuda_context context, const void *address, size_t bytes,
                                 int access);

/* ---- Work ---- */

int stream_queue_launch(cuda_stream stream, const struct launch *launch);

/* Checks the addresses in a launch's jobs, and runs them. */
int kernel_run(cuda_context context, const struct launch *launch);
