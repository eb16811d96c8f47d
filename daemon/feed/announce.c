#include "daemon/feed/announce.h"

#include "base/memory.h"
#include "proto/messages.h"

#include <stdlib.h>

struct batch_message {
    Gpufeed__Batch batch;
    Gpufeed__Position position;
    Gpufeed__Position next;
    Gpufeed__Error error;
};

void announce_segment(const struct outlet *outlet, const struct segment *segment)
{
    Gpufeed__Segment message = GPUFEED__SEGMENT__INIT;
    message.bytes = segment->bytes;
    if (segment->kind == SEGMENT_CLASSIC) {
        message.classic_handle.data = (uint8_t *)segment->classic_handle.bytes;
        message.classic_handle.len = sizeof segment->classic_handle.bytes;
    }
    outlet->send(outlet->context, &REPLY(SEGMENT, segment, &message), segment->descriptor);
}

void announce_error(const struct outlet *outlet, const struct error *error)
{
    Gpufeed__Error message = error_to_wire(error);
    outlet->send(outlet->context, &REPLY(ERROR, error, &message), -1);
}

void announce_start(const struct outlet *outlet, const struct plan *plan)
{
    Gpufeed__Started message = GPUFEED__STARTED__INIT;
    message.n_fields = plan->field_count;
    message.fields = (char **)plan->names;
    message.length = order_batches(&plan->order);
    message.group_size = plan->group_size;
    message.window_size_max = plan->window_size_max;
    message.window_size = plan->window_size;
    outlet->send(outlet->context, &REPLY(STARTED, started, &message), -1);
}

void announce_stall(const struct outlet *outlet, uint64_t demands, const struct error *error)
{
    Gpufeed__Error cause = error_to_wire(error);
    Gpufeed__Stalled message = GPUFEED__STALLED__INIT;
    message.demands = demands;
    message.error = &cause;
    outlet->send(outlet->context, &REPLY(STALLED, stalled, &message), -1);
}

void array_message_describe(struct array_message *message, const struct shape *sample,
                            uint64_t rows)
{
    int64_t stride = dtypes[sample->dtype].size;
    for (uint32_t axis = sample->rank + 1; axis--;) {
        message->shape[axis] = axis ? sample->sizes[axis - 1] : (int64_t)rows;
        message->strides[axis] = stride;
        stride *= message->shape[axis];
    }
    Gpufeed__Array *array = &message->array;
    gpufeed__array__init(array);
    array->n_shape = sample->rank + 1;
    array->shape = message->shape;
    array->n_strides = sample->rank + 1;
    array->strides = message->strides;
    array->typestr = (char *)dtypes[sample->dtype].typestr;
}

/* For a shape that has channels first, while in memory they are last. */
static void interleave_channels(struct array_message *message)
{
    message->strides[1] = message->strides[message->array.n_shape - 1];
    for (size_t axis = 2; axis < message->array.n_shape; axis++) {
        message->strides[axis] *= message->shape[1];
    }
}

static Gpufeed__Position position_message(struct position position)
{
    Gpufeed__Position message = GPUFEED__POSITION__INIT;
    message.epoch = position.epoch;
    message.samples = position.samples;
    return message;
}

/* `arrays` and `list` have room for one of each for every field. */
static void describe_batch(const struct group *group, const struct batch *batch, struct ring *ring,
                           struct batch_message *message, struct array_message *arrays,
                           Gpufeed__Array **list)
{
    gpufeed__batch__init(&message->batch);
    message->position = position_message(batch->position);
    message->next = position_message(batch->next);
    message->batch.position = &message->position;
    message->batch.next = &message->next;
    if (batch->error) {
        message->error = error_to_wire(batch->error);
        message->batch.error = &message->error;
        return;
    }

    message->batch.indices.data = (uint8_t *)(group->indices + batch->first_row);
    message->batch.indices.len = batch->rows * sizeof *group->indices;
    message->batch.skipped = batch->skipped;
    if (batch->skip_reason) {
        message->batch.skip_reason = batch->skip_reason;
    }
    message->batch.n_arrays = group->plan->field_count;
    message->batch.arrays = list;
    for (size_t field = 0; field < group->plan->field_count; field++) {
        const struct output *output = &batch->outputs[field];
        array_message_describe(&arrays[field], &output->shape, batch->rows);
        if (group->plan->recipes[field].channel_order == CHANNELS_FIRST_BY_STRIDES) {
            interleave_channels(&arrays[field]);
        }
        list[field] = &arrays[field].array;
        list[field]->slot = output->slot;
        list[field]->segment = ring->slots[output->slot].segment;
        list[field]->offset = ring->slots[output->slot].offset;
        ring_lend(ring, output->slot);
    }
}

bool announce_group(const struct outlet *outlet, const struct group *group, uint64_t generation,
                    Gpufeed__Delay delay, struct ring *ring, struct error *error)
{
    size_t count = group->batch_count;
    size_t fields = group->plan->field_count;
    struct batch_message *batches = allocate(count, sizeof *batches, error);
    struct array_message *arrays = allocate(count * fields, sizeof *arrays, error);
    Gpufeed__Batch **batch_list = allocate(count, sizeof(Gpufeed__Batch *), error);
    Gpufeed__Array **array_list = allocate(count * fields, sizeof(Gpufeed__Array *), error);

    bool allocated = batches && arrays && batch_list && array_list;
    if (allocated) {
        for (size_t index = 0; index < count; index++) {
            describe_batch(group, &group->batches[index], ring, &batches[index],
                           arrays + index * fields, array_list + index * fields);
            batch_list[index] = &batches[index].batch;
        }
        Gpufeed__Group message = GPUFEED__GROUP__INIT;
        message.generation = generation;
        message.delay = delay;
        message.n_batches = count;
        message.batches = batch_list;
        outlet->send(outlet->context, &REPLY(GROUP, group, &message), -1);
    }
    free((void *)array_list);
    free((void *)batch_list);
    free(arrays);
    free(batches);
    return allocated;
}
