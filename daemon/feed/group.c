#include "daemon/feed/group.h"

#include "base/memory.h"

#include <stdlib.h>

bool group_initialize(struct group *group, const struct plan *plan, struct position start,
                      size_t count, struct error *error)
{
    const struct order *order = &plan->order;
    group->plan = plan;
    group->batches = allocate(count, sizeof *group->batches, error);
    group->outputs = allocate(count * plan->field_count, sizeof *group->outputs, error);
    if (!group->batches || !group->outputs) {
        return false;
    }
    for (; group->batch_count < count; group->batch_count++) {
        struct batch *batch = &group->batches[group->batch_count];
        *batch = (struct batch){
            .position = start,
            .next = order_next(order, start),
            .first_row = group->row_count,
            .rows = order_batch_rows(order, start),
            .random_key = random_key(order->seed, STREAM_TRANSFORMS, start.epoch),
            .outputs = group->outputs + group->batch_count * plan->field_count,
        };
        group->row_count += batch->rows;
        start = batch->next;
    }
    group->rows = allocate(group->row_count, sizeof *group->rows, error);
    group->indices = allocate(group->row_count, sizeof *group->indices, error);
    group->batch_of = allocate(group->row_count, sizeof *group->batch_of, error);
    return group->rows && group->indices && group->batch_of;
}

void group_truncate(struct group *group, size_t count)
{
    while (group->batch_count > count) {
        struct batch *batch = &group->batches[--group->batch_count];
        group->row_count = batch->first_row;
        free(batch->own_error);
    }
}

void group_finalize(struct group *group)
{
    group_truncate(group, 0);
    fetch_destroy(group->fetch);
    free(group->batch_of);
    free(group->indices);
    free(group->rows);
    free(group->outputs);
    free(group->batches);
}

void group_draw(struct group *group)
{
    for (size_t index = 0; index < group->batch_count; index++) {
        const struct batch *batch = &group->batches[index];
        order_draw(&group->plan->order, batch->position, group->rows + batch->first_row,
                   group->indices + batch->first_row);
        for (uint64_t row = 0; row < batch->rows; row++) {
            group->batch_of[batch->first_row + row] = (uint32_t)index;
        }
    }
}

uint64_t group_sample_key(const struct group *group, uint64_t row)
{
    const struct batch *batch = &group->batches[group->batch_of[row]];
    uint64_t start = order_batch_start(&group->plan->order, batch->position);
    return mix_in(batch->random_key, start + row - batch->first_row);
}

/* ---- Shapes ---- */

static bool measure_pictures(const struct group *group, const struct batch *batch, size_t field,
                             struct error *error)
{
    const struct sample *samples = fetch_samples(group->fetch, field);
    struct shape *common = &batch->outputs[field].shape;
    for (uint64_t row = batch->first_row; row < batch->first_row + batch->rows; row++) {
        struct shape shape;
        bool fits = recipe_measure(&group->plan->recipes[field], &samples[row].picture,
                                   group_sample_key(group, row), &shape, error);
        if (fits && row == batch->first_row) {
            *common = shape;
        } else if (fits && !shape_equal(&shape, common)) {
            fits =
                fail(error, ERROR_INVALID,
                     "its shape is %s, but others in its batch have %s; make field '%s' one size "
                     "with Resize((height, width)), CenterCrop or RandomResizedCrop",
                     shape_text(&shape).text, shape_text(common).text, group->plan->names[field]);
        }
        if (!fits) {
            dataset_blame(group->plan->columns[field], group->rows[row], error);
            return false;
        }
    }
    return true;
}

/* Returns the field's error, if it has one in this batch. */
static const struct error *measure_field(struct group *group, struct batch *batch, size_t field)
{
    const struct sample *samples = fetch_samples(group->fetch, field);
    for (uint64_t row = batch->first_row; row < batch->first_row + batch->rows; row++) {
        if (samples[row].whereabouts == SAMPLE_FAILED) {
            return samples[row].error;
        }
    }

    const struct recipe *recipe = &group->plan->recipes[field];
    struct output *output = &batch->outputs[field];
    struct error error;
    output->shape = recipe_output(recipe);
    if (recipe_varies(recipe) && !measure_pictures(group, batch, field, &error)) {
        batch->own_error = allocate(1, sizeof error, &group->error);
        return batch->own_error ? memcpy(batch->own_error, &error, sizeof error) : &group->error;
    }
    shape_bytes(&output->shape, 1, &output->sample_bytes);
    return NULL;
}

size_t group_measure(struct group *group)
{
    for (size_t index = 0; index < group->batch_count; index++) {
        struct batch *batch = &group->batches[index];
        for (size_t field = 0; !batch->error && field < group->plan->field_count; field++) {
            batch->error = measure_field(group, batch, field);
        }
        if (batch->error && batch->error->code == ERROR_MEMORY) {
            return index;
        }
    }
    return group->batch_count;
}

/* ---- Slots ---- */

static void put_slots(const struct batch *batch, size_t field_count, struct ring *ring)
{
    for (size_t field = 0; !batch->error && field < field_count; field++) {
        ring_put(ring, batch->outputs[field].slot);
    }
}

bool group_take_slots(struct group *group, struct ring *ring, struct shortage *shortage)
{
    const struct plan *plan = group->plan;
    for (; group->slotted_count < group->batch_count; group->slotted_count++) {
        struct batch *batch = &group->batches[group->slotted_count];
        for (size_t field = 0; !batch->error && field < plan->field_count; field++) {
            /* Always for a full batch, so that an epoch's short last one makes no odd slots. */
            struct output *output = &batch->outputs[field];
            uint64_t bytes = output->sample_bytes * plan->order.batch_size;
            output->slot = ring_take(ring, field, bytes);
            if (output->slot == NO_SLOT) {
                put_slots(batch, field, ring);
                *shortage = (struct shortage){field, bytes};
                return false;
            }
            output->address = ring_address(ring, output->slot);
        }
    }
    return true;
}

void group_put_slots(struct group *group, struct ring *ring)
{
    while (group->slotted_count) {
        put_slots(&group->batches[--group->slotted_count], group->plan->field_count, ring);
    }
}

void group_fail(struct group *group)
{
    for (struct batch *batch = group->batches; batch < group->batches + group->batch_count;
         batch++) {
        batch->error = batch->error ? batch->error : &group->error;
    }
}
