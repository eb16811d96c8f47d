#include "daemon/feed/group.h"

#include "base/memory.h"
#include "daemon/codecs/varying.h"

#include <stdlib.h>
#include <string.h>

/* With nine samples of ten bad, this finds a stand-in for all but one in 37,000. */
enum {
    STAND_INS_MAX = 100
};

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
        free(batch->skip_reason);
    }
}

void group_finalize(struct group *group)
{
    group_truncate(group, 0);
    fetch_destroy(group->fetch);
    free(group->envoys);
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

static uint64_t place_in_epoch(const struct group *group, uint64_t row)
{
    const struct batch *batch = &group->batches[group->batch_of[row]];
    return order_batch_start(&group->plan->order, batch->position) + row - batch->first_row;
}

uint64_t group_sample_key(const struct group *group, uint64_t row)
{
    return mix_in(group->batches[group->batch_of[row]].random_key, place_in_epoch(group, row));
}

/* ---- Bad samples ---- */

static const struct error *find_fault(const struct group *group, uint64_t row)
{
    for (size_t field = 0; field < group->plan->field_count; field++) {
        const struct sample *sample = &fetch_samples(group->fetch, field)[row];
        if (sample_is_bad(sample)) {
            return sample->error;
        }
    }
    return NULL;
}

static void count_skip(struct batch *batch, const struct error *fault)
{
    if (!batch->skipped++) {
        batch->skip_reason = strdup(fault->message);
    }
}

/* A row is replaced at every attempt until one is good, so the group's count is also each row's. */
bool group_replace_bad(struct group *group)
{
    if (group->is_direct || !(group->plan->skips_bad || order_pads(&group->plan->order)) ||
        group->attempts == STAND_INS_MAX) {
        return false;
    }
    bool replaced = false;
    for (uint64_t row = 0; row < group->row_count; row++) {
        const struct error *fault = find_fault(group, row);
        /* A bad sample's error belongs to its own batch, and not to one that it pads. */
        if (!fault || (!group->plan->skips_bad && group->indices[row] >= 0)) {
            continue;
        }
        struct batch *batch = &group->batches[group->batch_of[row]];
        if (group->indices[row] >= 0) {
            count_skip(batch, fault);
        }
        group->indices[row] = -1;
        group->rows[row] = order_stand_in(&group->plan->order, batch->position.epoch,
                                          place_in_epoch(group, row), group->attempts);
        fetch_forget_row(group->fetch, row);
        replaced = true;
    }
    group->attempts += replaced;
    return replaced;
}

/* ---- Shapes ---- */

static uint64_t find_longest(const struct sample *samples, const struct batch *batch)
{
    uint64_t longest = batch->first_row;
    for (uint64_t row = longest; row < batch->first_row + batch->rows; row++) {
        longest = samples[row].picture.width > samples[longest].picture.width ? row : longest;
    }
    return longest;
}

static bool refuse_unequal(const struct group *group, size_t field, const struct shape *shape,
                           const struct shape *common, struct error *error)
{
    error_set(error, ERROR_INVALID, "its shape is %s, but others in its batch have %s; ",
              shape_text(shape).text, shape_text(common).text);
    if (group->plan->glance) {
        error_append(
            error,
            "index the samples of field '%s' one by one, or use a loader with Resize or a crop",
            group->plan->names[field]);
    } else if (!recipe_has_images(&group->plan->recipes[field])) {
        error_append(
            error,
            "make field '%s' one size with RandomCrop or CenterCrop, or use a batch_size of 1",
            group->plan->names[field]);
    } else {
        error_append(error,
                     "make field '%s' one size with Resize((height, width)), CenterCrop or "
                     "RandomResizedCrop",
                     group->plan->names[field]);
    }
    return false;
}

static bool measure_pictures(const struct group *group, const struct batch *batch, size_t field,
                             struct error *error)
{
    const struct sample *samples = fetch_samples(group->fetch, field);
    struct shape *common = &batch->outputs[field].shape;
    const bool is_padded = recipe_pads(&group->plan->recipes[field]);
    const uint64_t first = is_padded ? find_longest(samples, batch) : batch->first_row;
    for (uint64_t row = first; row < first + (is_padded ? 1 : batch->rows); row++) {
        struct shape shape;
        bool fits = recipe_measure(&group->plan->recipes[field], &samples[row].picture,
                                   group_sample_key(group, row), &shape, error);
        if (fits && row == first) {
            *common = shape;
        } else if (fits && !shape_equal(&shape, common)) {
            fits = refuse_unequal(group, field, &shape, common, error);
        }
        if (!fits) {
            dataset_blame(group->plan->columns[field], group->rows[row], error);
            return false;
        }
    }
    return true;
}

static bool check_mask(const struct group *group, size_t field, uint64_t row, struct error *error)
{
    const struct plan *plan = group->plan;
    const struct recipe *mask = &plan->recipes[field];
    const struct picture *picture = &fetch_samples(group->fetch, field)[row].picture;
    if (plan->landmarks[field] && picture->form == PICTURE_INDEXED_JPEG) {
        return fail(
            error, ERROR_INVALID,
            "RandomForegroundCrop: a JPEG is no mask; give the image with its mask, as in "
            "transforms={(\"image\", \"mask\"): [...]}, and open that with mode=\"native\"");
    }
    if (!mask->leader) {
        return true;
    }
    const struct sample *led =
        &fetch_samples(group->fetch, (size_t)(mask->leader - plan->recipes))[row];
    const struct shape own = shape_of_picture(&mask->stored, picture);
    const struct shape leaders = shape_of_picture(&mask->leader->stored, &led->picture);
    return led->whereabouts == SAMPLE_FAILED || recipe_check_mask(mask, &own, &leaders, error);
}

static bool check_masks(const struct group *group, const struct batch *batch, size_t field,
                        struct error *error)
{
    const struct plan *plan = group->plan;
    if (!plan->recipes[field].leader && !plan->landmarks[field]) {
        return true;
    }
    for (uint64_t row = batch->first_row; row < batch->first_row + batch->rows; row++) {
        if (!check_mask(group, field, row, error)) {
            dataset_blame(plan->columns[field], group->rows[row], error);
            return false;
        }
    }
    return true;
}

static const struct error *keep_error(struct group *group, struct batch *batch,
                                      const struct error *error)
{
    batch->own_error = allocate(1, sizeof *error, &group->error);
    return batch->own_error ? memcpy(batch->own_error, error, sizeof *error) : &group->error;
}

static const struct error *explain_failure(struct group *group, struct batch *batch,
                                           const struct sample *sample)
{
    struct error error = *sample->error;
    if (sample_is_bad(sample) && group->plan->skips_bad) {
        error_prefix(&error, "a bad sample's %d stand-ins were all bad too", STAND_INS_MAX);
    } else if (sample_is_bad(sample) && !group->plan->glance && group->plan->table->length > 1) {
        error_append(&error, " (on_error=\"skip\" goes on without bad samples)");
    }
    return keep_error(group, batch, &error);
}

/* Returns the field's error, if it has one in this batch. */
static const struct error *measure_field(struct group *group, struct batch *batch, size_t field)
{
    const struct recipe *recipe = &group->plan->recipes[field];
    struct output *output = &batch->outputs[field];
    output->shape = recipe_output(recipe);
    if (group->is_direct) {
        output->sample_bytes = group->plan->columns[field]->row_bytes;
        return NULL;
    }

    const struct sample *samples = fetch_samples(group->fetch, field);
    bool has_extremes = false;
    for (uint64_t row = batch->first_row; row < batch->first_row + batch->rows; row++) {
        if (samples[row].whereabouts == SAMPLE_FAILED) {
            return explain_failure(group, batch, &samples[row]);
        }
        has_extremes |= !samples[row].bytes || samples[row].bytes > TRANSFORMED_ELEMENTS_MAX;
    }

    struct error error;
    if (!check_masks(group, batch, field, &error) ||
        ((has_extremes || recipe_varies(recipe)) &&
         !measure_pictures(group, batch, field, &error))) {
        return keep_error(group, batch, &error);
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

bool group_count_slots(const struct group *group, const struct ring *ring,
                       struct shortage *shortage)
{
    const struct plan *plan = group->plan;
    *shortage = (struct shortage){0};
    for (size_t field = 0; field < plan->field_count; field++) {
        size_t lacking = group->batch_count - MIN(group->batch_count, ring_free_slots(ring, field));
        uint64_t bytes = 0;
        if (lacking > shortage->batches &&
            shape_bytes(&plan->recipes[field].shape, plan->order.batch_size, &bytes)) {
            *shortage = (struct shortage){field, bytes, lacking};
        }
    }
    return !shortage->batches;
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
                *shortage =
                    (struct shortage){field, bytes, group->batch_count - group->slotted_count};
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
