#include "client/batch.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct batch_source *batch_source_create(Gpufeed__Reply *started, struct error *error)
{
    struct batch_source *source = allocate(1, sizeof *source, error);
    if (!source) {
        reply_free(started);
        return NULL;
    }
    source->references = 1;
    source->started = started;
    return source;
}

void batch_source_release(struct batch_source *source)
{
    if (source && !--source->references) {
        reply_free(source->started);
        free(source);
    }
}

static gf_position position_of(const Gpufeed__Position *message)
{
    return message ? (gf_position){message->epoch, message->samples} : (gf_position){0};
}

static bool add_arrays(struct batch *batch, const Gpufeed__Batch *message,
                       const struct segment_list *segments, struct recycler *recycler,
                       struct error *error)
{
    for (uint32_t field = 0; field < batch->public.field_count; field++) {
        const Gpufeed__Array *array = field < message->n_arrays ? message->arrays[field] : NULL;
        if (!array || array->segment >= segments->count) {
            return fail(error, ERROR_VERSION, "the daemon sent a batch with an array missing");
        }
        batch->arrays[field] = array_create(array, segments->mappings[array->segment], error);
        if (!batch->arrays[field]) {
            return false;
        }
        recycler_adopt(recycler, batch->arrays[field], field, array->slot);
    }
    return true;
}

static bool add_error(struct batch *batch, const Gpufeed__Error *message, struct error *error)
{
    batch->error = allocate(1, sizeof *batch->error, error);
    if (batch->error) {
        error_from_wire(batch->error, message);
    }
    return batch->error != NULL;
}

struct batch *batch_create(const Gpufeed__Batch *message, struct batch_source *source,
                           const struct segment_list *segments, struct recycler *recycler,
                           struct error *error)
{
    const Gpufeed__Started *started = source->started->started;
    size_t arrays_bytes = started->n_fields * sizeof(gf_array *);
    size_t reason_bytes = strlen(message->skip_reason) + 1;
    struct batch *batch =
        allocate(1, sizeof *batch + arrays_bytes + message->indices.len + reason_bytes, error);
    if (!batch) {
        return NULL;
    }
    int64_t *indices = (int64_t *)(batch->arrays + started->n_fields);
    if (message->indices.len) {
        memcpy(indices, message->indices.data, message->indices.len);
    }
    char *reason =
        memcpy((char *)indices + message->indices.len, message->skip_reason, reason_bytes);
    batch->public = (gf_batch){
        .position = position_of(message->position),
        .rows = message->indices.len / sizeof *indices,
        .indices = indices,
        .field_count = started->n_fields,
        .names = (const char *const *)started->fields,
        .arrays = batch->arrays,
        .skipped = message->skipped,
        .skip_reason = message->skipped ? reason : NULL,
    };
    batch->next = position_of(message->next);
    batch->source = source;
    source->references++;

    if (message->error ? !add_error(batch, message->error, error)
                       : !add_arrays(batch, message, segments, recycler, error)) {
        gf_batch_release(&batch->public);
        return NULL;
    }
    return batch;
}

void gf_batch_release(gf_batch *batch)
{
    if (!batch) {
        return;
    }
    for (size_t field = 0; field < batch->field_count; field++) {
        gf_array_release(batch->arrays[field]);
    }
    struct batch *whole = CONTAINER_OF(batch, struct batch, public);
    batch_source_release(whole->source);
    free(whole->error);
    free(whole);
}
