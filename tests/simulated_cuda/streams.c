/*
 * Streams are as lazy as CUDA allows: nothing runs until it is waited for, so a missing wait shows.
 */
#include "tests/simulated_cuda/driver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

enum {
    BUSY_POLL_MICROSECONDS = 1000,
    STREAMS_MAX = 256,
};

struct work {
    cuda_context context;
    cuda_stream stream;
    pthread_t thread;
    int (*run)(const struct work *work);

    struct launch launch;
    uint8_t *target;
    const uint8_t *source;
    size_t bytes;
    uint8_t value;

    struct work *prev;
    struct work *next;
    uint8_t staged[]; /* pageable memory is the caller's again once a copy is queued */
};

struct cuda_event {
    cuda_context context;
    bool is_behind_busy_work;
};

struct cuda_stream {
    _Atomic bool exists;
};

static struct work *queue;
static struct cuda_stream streams[STREAMS_MAX];

static bool is_created(cuda_stream stream)
{
    return (uintptr_t)stream - (uintptr_t)streams < sizeof streams && stream->exists;
}

/* The legacy stream has two handles, and each thread's own has the third. */
static bool is_stream(cuda_stream stream)
{
    return (uintptr_t)stream <= (uintptr_t)CUDA_THREAD_STREAM || is_created(stream);
}

int cuStreamCreate(cuda_stream *stream, unsigned flags)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(flags == CUDA_STREAM_NON_BLOCKING, CUDA_INVALID_VALUE);
    for (size_t index = 0; index < STREAMS_MAX; index++) {
        if (!streams[index].exists) {
            streams[index].exists = true;
            *stream = &streams[index];
            return CUDA_OK;
        }
    }
    return CUDA_OUT_OF_MEMORY;
}

int cuStreamDestroy_v2(cuda_stream stream)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(is_created(stream), CUDA_INVALID_HANDLE);
    stream->exists = false;
    return CUDA_OK;
}

static int enqueue(cuda_stream stream, struct work work, size_t staged_bytes)
{
    REQUIRE(is_stream(stream), CUDA_INVALID_HANDLE);
    struct work *queued = malloc(sizeof *queued + staged_bytes);
    if (!queued) {
        return CUDA_OUT_OF_MEMORY;
    }
    *queued = work;
    queued->context = context_current();
    queued->stream = stream;
    queued->thread = pthread_self();
    if (staged_bytes) {
        queued->source = memcpy(queued->staged, work.source, staged_bytes);
    }
    DL_APPEND(queue, queued);
    return CUDA_OK;
}

/* The legacy stream waits for all the others. */
static int drain(cuda_context context, cuda_stream stream)
{
    struct work *work = NULL;
    struct work *following = NULL;
    DL_FOREACH_SAFE(queue, work, following) {
        bool is_awaited = (uintptr_t)stream < (uintptr_t)CUDA_THREAD_STREAM ||
                          (work->stream == stream && (stream != CUDA_THREAD_STREAM ||
                                                      pthread_equal(work->thread, pthread_self())));
        if (work->context == context && is_awaited) {
            context->failure = context->failure ? context->failure : work->run(work);
            DL_DELETE(queue, work);
            free(work);
        }
    }
    return context->failure;
}

/* ---- Work. Its memory is checked again when it runs, in case it went in the meantime. ---- */

static bool can_read(cuda_context context, const void *address, size_t bytes)
{
    return memory_classify(context, address, bytes, CUDA_ACCESS_READ) != MEMORY_INVALID;
}

static bool can_write(cuda_context context, const void *address, size_t bytes)
{
    return memory_classify(context, address, bytes, CUDA_ACCESS_READ_WRITE) != MEMORY_INVALID;
}

static int run_fill(const struct work *work)
{
    REQUIRE(can_write(work->context, work->target, work->bytes), CUDA_ILLEGAL_ADDRESS);
    memset(work->target, work->value, work->bytes);
    return CUDA_OK;
}

static int run_copy(const struct work *work)
{
    REQUIRE(can_read(work->context, work->source, work->bytes), CUDA_ILLEGAL_ADDRESS);
    REQUIRE(can_write(work->context, work->target, work->bytes), CUDA_ILLEGAL_ADDRESS);
    memcpy(work->target, work->source, work->bytes);
    return CUDA_OK;
}

static int run_launch(const struct work *work)
{
    return kernel_run(work->context, &work->launch);
}

int stream_queue_launch(cuda_stream stream, const struct launch *launch)
{
    return enqueue(stream, (struct work){.run = run_launch, .launch = *launch}, 0);
}

int cuMemsetD8Async(void *address, unsigned char value, size_t bytes, cuda_stream stream)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(memory_classify(context_current(), address, bytes, CUDA_ACCESS_READ_WRITE) ==
                MEMORY_DEVICE,
            CUDA_INVALID_VALUE);
    return enqueue(
        stream, (struct work){.run = run_fill, .target = address, .bytes = bytes, .value = value},
        0);
}

static int queue_copy(void *target, const void *source, size_t bytes, cuda_stream stream)
{
    cuda_context context = context_current();
    REQUIRE(can_read(context, source, bytes), CUDA_INVALID_VALUE);
    REQUIRE(can_write(context, target, bytes), CUDA_INVALID_VALUE);
    bool is_staged = memory_classify(context, source, bytes, CUDA_ACCESS_READ) == MEMORY_PAGEABLE;
    const struct work work = {.run = run_copy, .target = target, .source = source, .bytes = bytes};
    return enqueue(stream, work, is_staged ? bytes : 0);
}

int cuMemcpyAsync(void *target, const void *source, size_t bytes, cuda_stream stream)
{
    BEGIN_CALL(WITH_CONTEXT);
    return bytes ? queue_copy(target, source, bytes, stream) : CUDA_OK;
}

int cuMemcpyBatchAsync_v2(void *const *targets, const void *const *sources, const size_t *sizes,
                          size_t count, const struct cuda_copy_attributes *attributes,
                          const size_t *attribute_starts, size_t attribute_count,
                          cuda_stream stream)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(count && attribute_count == 1 && attribute_starts[0] == 0, CUDA_INVALID_VALUE);
    REQUIRE(attributes->order == CUDA_COPY_IN_STREAM_ORDER, CUDA_INVALID_VALUE);
    REQUIRE((uintptr_t)stream >= (uintptr_t)CUDA_THREAD_STREAM, CUDA_INVALID_VALUE);
    int result = CUDA_OK;
    /* Backwards, since a batch promises no order. */
    while (result == CUDA_OK && count--) {
        REQUIRE(sizes[count], CUDA_INVALID_VALUE);
        result = queue_copy(targets[count], sources[count], sizes[count], stream);
    }
    return result;
}

static bool is_plain(const struct cuda_copy_side *side, size_t width)
{
    return side->memory_type == CUDA_MEMORY_UNIFIED && !side->x && !side->y &&
           side->pitch >= width && side->pitch <= INT32_MAX;
}

int cuMemcpy2DUnaligned_v2(const struct cuda_copy_2d *copy)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(is_plain(&copy->source, copy->width), CUDA_INVALID_VALUE);
    REQUIRE(is_plain(&copy->target, copy->width), CUDA_INVALID_VALUE);
    int result = CUDA_OK;
    for (size_t row = 0; result == CUDA_OK && row < copy->height; row++) {
        result = queue_copy((uint8_t *)copy->target.address + row * copy->target.pitch,
                            (const uint8_t *)copy->source.address + row * copy->source.pitch,
                            copy->width, NULL);
    }
    return result;
}

/* ---- Waiting ---- */

static bool is_busy(void)
{
    const char *path = getenv("GPUFEED_SIMULATED_BUSY");
    return path && access(path, F_OK) == 0;
}

int cuStreamSynchronize(cuda_stream stream)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(is_stream(stream), CUDA_INVALID_HANDLE);
    return drain(context_current(), stream);
}

int cuCtxSynchronize(void)
{
    while (is_busy()) {
        usleep(BUSY_POLL_MICROSECONDS);
    }
    return cuStreamSynchronize(NULL);
}

int cuEventCreate(cuda_event *event, unsigned flags)
{
    BEGIN_CALL(WITH_CONTEXT);
    *event = calloc(1, sizeof **event);
    if (!*event) {
        return CUDA_OUT_OF_MEMORY;
    }
    (*event)->context = context_current();
    return CUDA_OK;
}

int cuEventDestroy_v2(cuda_event event)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(event, CUDA_INVALID_HANDLE);
    free(event);
    return CUDA_OK;
}

int cuCtxRecordEvent(cuda_context context, cuda_event event)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(event && event->context == context, CUDA_INVALID_HANDLE);
    event->is_behind_busy_work = is_busy();
    return context->failure;
}

int cuEventRecord(cuda_event event, cuda_stream stream)
{
    REQUIRE(is_stream(stream), CUDA_INVALID_HANDLE);
    return cuCtxRecordEvent(context_current(), event);
}

int cuEventQuery(cuda_event event)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(event, CUDA_INVALID_HANDLE);
    event->is_behind_busy_work = event->is_behind_busy_work && is_busy();
    return event->is_behind_busy_work ? CUDA_NOT_READY : drain(event->context, NULL);
}
