#include "client/recycler.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/gpu.h"

#include <stdlib.h>
#include <utlist.h>

struct fence {
    cuda_event event; /* NULL if there was nothing to wait for */
    gf_array *arrays;
    size_t count;
    struct fence *prev;
    struct fence *next;
};

struct tally {
    uint64_t queued;
    uint64_t fenced;
};

struct recycler {
    _Atomic size_t references; /* the loader's, and one for each array that is still referenced */
    gf_array *_Atomic dropped;

    int device;
    struct fencing fencing; /* with `join`, the stream is made for the first fence */
    gf_array *queued;
    struct fence *fences; /* oldest first */
    struct safe_slots safe;
    size_t safe_capacity;

    size_t field_count;
    struct tally tallies[];
};

struct recycler *recycler_create(int device, struct fencing fencing, size_t field_count,
                                 struct error *error)
{
    struct recycler *recycler =
        allocate(1, sizeof *recycler + field_count * sizeof recycler->tallies[0], error);
    if (recycler) {
        recycler->references = 1;
        recycler->device = device;
        recycler->fencing = fencing;
        recycler->field_count = field_count;
    }
    return recycler;
}

static void free_arrays(gf_array *arrays)
{
    while (arrays) {
        gf_array *array = arrays;
        arrays = array->next;
        free(array);
    }
}

static void release(struct recycler *recycler)
{
    if (!--recycler->references) {
        free_arrays(recycler->dropped);
        free(recycler);
    }
}

static void drop_oldest_fence(struct recycler *recycler)
{
    struct fence *fence = recycler->fences;
    DL_DELETE(recycler->fences, fence);
    if (fence->event) {
        cuda.event_destroy(fence->event);
    }
    free_arrays(fence->arrays);
    free(fence);
}

void recycler_close(struct recycler *recycler)
{
    if (!recycler) {
        return;
    }
    while (recycler->fences) {
        drop_oldest_fence(recycler);
    }
    if (recycler->fencing.join && recycler->fencing.stream) {
        cuda.stream_destroy(recycler->fencing.stream);
    }
    free_arrays(recycler->queued);
    free(recycler->safe.slots);
    release(recycler);
}

void recycler_adopt(struct recycler *recycler, gf_array *array, uint32_t field, uint32_t slot)
{
    recycler->references++;
    array->recycler = recycler;
    array->has_stream = recycler->fencing.stream || recycler->fencing.join;
    array->field = field;
    array->slot = slot;
}

void recycler_drop(struct recycler *recycler, gf_array *array)
{
    array->next = recycler->dropped;
    while (!atomic_compare_exchange_weak(&recycler->dropped, &array->next, array)) {
    }
    release(recycler);
}

/* Returns the most that any field has queued. */
static uint64_t queue_dropped(struct recycler *recycler)
{
    gf_array *dropped = atomic_exchange(&recycler->dropped, NULL);
    while (dropped) {
        gf_array *array = dropped;
        dropped = array->next;
        LL_PREPEND(recycler->queued, array);
        recycler->tallies[array->field].queued++;
    }
    uint64_t most = 0;
    for (size_t field = 0; field < recycler->field_count; field++) {
        most = MAX(most, recycler->tallies[field].queued);
    }
    return most;
}

static int record(const struct recycler *recycler, cuda_context context, cuda_event *event)
{
    if (!recycler->fencing.stream && !cuda.context_record_event) {
        return cuda.context_wait();
    }
    int result = cuda.event_create(event, CUDA_EVENT_WITHOUT_TIMING);
    if (result != CUDA_OK) {
        return result;
    }
    result = recycler->fencing.stream ? cuda.event_record(*event, recycler->fencing.stream)
                                      : cuda.context_record_event(context, *event);
    if (result != CUDA_OK) {
        cuda.event_destroy(*event);
    }
    return result;
}

static bool join_framework(struct recycler *recycler, struct error *error)
{
    struct fencing *fencing = &recycler->fencing;
    if (!fencing->stream) {
        if (!gpu_enter(recycler->device, error)) {
            return false;
        }
        int result = cuda.stream_create((cuda_stream *)&fencing->stream, CUDA_STREAM_NON_BLOCKING);
        gpu_leave();
        if (!cuda_check(result, "make a stream", error)) {
            return false;
        }
    }
    return fencing->join(fencing->join_context, fencing->stream) ||
           fail(error, ERROR_DEVICE, "the loader's join function failed");
}

static bool record_event(struct recycler *recycler, cuda_event *event, struct error *error)
{
    if (recycler->fencing.join && !join_framework(recycler, error)) {
        return false;
    }
    cuda_context context = gpu_enter(recycler->device, error);
    if (!context) {
        return false;
    }
    int result = record(recycler, context, event);
    gpu_leave();
    if (cuda_check(result, "fence the batches that were dropped", error)) {
        return true;
    }
    if (!recycler->fencing.stream) {
        error_append(error, "; if a CUDA graph is being captured, give the loader a stream");
    }
    return false;
}

bool recycler_fence(struct recycler *recycler, uint64_t enough, struct error *error)
{
    if (queue_dropped(recycler) < enough) {
        return true;
    }
    struct fence *fence = allocate(1, sizeof *fence, error);
    if (!fence || (recycler->device != GF_HOST && !record_event(recycler, &fence->event, error))) {
        free(fence);
        return false;
    }
    fence->arrays = recycler->queued;
    recycler->queued = NULL;
    for (struct tally *tally = recycler->tallies; tally < recycler->tallies + recycler->field_count;
         tally++) {
        fence->count += tally->queued;
        tally->fenced += tally->queued;
        tally->queued = 0;
    }
    DL_APPEND(recycler->fences, fence);
    return true;
}

bool recycler_poll(struct recycler *recycler, struct safe_slots *safe, struct error *error)
{
    while (recycler->fences) {
        const struct fence *fence = recycler->fences;
        int result = fence->event ? cuda.event_query(fence->event) : CUDA_OK;
        if (result == CUDA_NOT_READY) {
            break;
        }
        if (!cuda_check(result, "see whether the GPU is done with a batch", error) ||
            !reserve_items(&recycler->safe.slots, &recycler->safe_capacity,
                           recycler->safe.count + fence->count, sizeof(uint32_t), error)) {
            return false;
        }
        for (const gf_array *array = fence->arrays; array; array = array->next) {
            recycler->safe.slots[recycler->safe.count++] = array->slot;
            recycler->tallies[array->field].fenced--;
        }
        drop_oldest_fence(recycler);
    }
    *safe = recycler->safe;
    return true;
}

void recycler_sent(struct recycler *recycler)
{
    recycler->safe.count = 0;
}

uint64_t recycler_backlog(const struct recycler *recycler)
{
    uint64_t most = 0;
    for (size_t field = 0; field < recycler->field_count; field++) {
        most = MAX(most, recycler->tallies[field].queued + recycler->tallies[field].fenced);
    }
    return most;
}
