#include "daemon/feed/plan.h"

#include "base/memory.h"
#include "daemon/feed/population.h"
#include "daemon/feed/transforms/transform.h"
#include "proto/messages.h"

#include <inttypes.h>
#include <stdlib.h>

#define GROUP_BYTES_MAX (512 * MIB)

enum {
    GROUP_BATCHES_MAX = 256,
    GROUP_SAMPLES_MAX = 1 << 17, /* over all fields, because the loop looks each one up */
    GROUP_BATCHES_FOR_SHORT_EPOCHS = 8,
    GROUPS_AHEAD = 3,
    WIDE_GROUP_GROWTH = 4,
    /* Their messages may all be waiting for a client that has paused. */
    WINDOW_SAMPLES_MAX = GROUPS_AHEAD * BATCH_SIZE_MAX,
    /* For sizing groups of pictures that nothing resizes. */
    TYPICAL_COMPRESSION = 8,
};

static struct ledger *host_ledger(const struct plan *plan)
{
    return &plan->table->cache->devices->host->ledger;
}

static bool read_order(struct plan *plan, const Gpufeed__Feed *request, struct error *error)
{
    struct order *order = &plan->order;
    *order = (struct order){
        .batch_size = request->batch_size,
        .rank = request->rank,
        .world = MAX(request->world, 1),
        .seed = request->seed,
        .shuffle = request->shuffle,
        .drop_last = request->drop_last,
        .pad_last = request->pad_last,
    };
    if (!population_initialize(&order->population, request, plan->table->length, host_ledger(plan),
                               error)) {
        return false;
    }
    order->length = request->num_samples ? request->num_samples : order->population.count;
    if (order->length > SIZE_LIMIT) {
        return fail(error, ERROR_INVALID, "num_samples is at most %" PRIu64, SIZE_LIMIT);
    }
    if (order->world > WORLD_MAX || order->rank >= order->world) {
        return fail(error, ERROR_INVALID, "there is no rank %u in a world of %u (at most %d)",
                    order->rank, order->world, WORLD_MAX);
    }
    /* Asking for more than there is gives one batch of everything. */
    if (order->world == 1 && !order->pad_last && !order->drop_last) {
        order->batch_size = MIN(order->batch_size, order->length);
    }
    if (!order->batch_size || order->batch_size > BATCH_SIZE_MAX) {
        return fail(error, ERROR_INVALID, "batch_size must be from 1 to %d, not %" PRIu64,
                    BATCH_SIZE_MAX, request->batch_size);
    }
    return order_batches(order) ||
           fail(error, ERROR_INVALID,
                "drop_last leaves nothing of %" PRIu64 " samples in batches of %" PRIu64,
                order->length, order->batch_size * order->world);
}

static size_t find_field(const struct plan *plan, const char *name)
{
    size_t field = 0;
    while (field < plan->field_count && strcmp(plan->names[field], name) != 0) {
        field++;
    }
    return field;
}

static bool add_field(struct plan *plan, const struct member *member, struct error *error)
{
    if (!member || !column_prepare(member->column, plan->device, error)) {
        return false;
    }
    if (find_field(plan, member->name) < plan->field_count) {
        return fail(error, ERROR_INVALID, "the field '%s' is given twice", member->name);
    }
    size_t field = plan->field_count++;
    plan->names[field] = member->name;
    plan->columns[field] = member->column;
    plan->stored_bytes =
        MIN(plan->stored_bytes + column_stored_row_bytes(member->column), SIZE_LIMIT);
    recipe_initialize(&plan->recipes[field], member->name, &member->column->field->encoding.shape);
    plan->recipes[field].is_unaligned = member->column->windows != NULL;
    return true;
}

static bool read_fields(struct plan *plan, const Gpufeed__Feed *request, struct error *error)
{
    const struct table *table = plan->table;
    plan->names = allocate(table->member_count, sizeof *plan->names, error);
    plan->columns = allocate(table->member_count, sizeof(struct column *), error);
    plan->recipes = allocate(table->member_count, sizeof *plan->recipes, error);
    if (!plan->names || !plan->columns || !plan->recipes) {
        return false;
    }
    size_t count = request->n_fields ? request->n_fields : table->member_count;
    for (size_t index = 0; index < count; index++) {
        const struct member *member = request->n_fields
                                          ? table_member(table, request->fields[index], error)
                                          : &table->members[index];
        if (!add_field(plan, member, error)) {
            return false;
        }
    }
    for (size_t index = 0; !plan->glance && index < request->n_fields; index++) {
        const struct member *lengths =
            table_lengths(table, table_member(table, request->fields[index], error));
        if (lengths && find_field(plan, lengths->name) == plan->field_count &&
            !add_field(plan, lengths, error)) {
            return false;
        }
    }
    return true;
}

static bool read_transforms(struct plan *plan, const Gpufeed__Feed *request, struct error *error)
{
    for (size_t index = 0; index < request->n_transforms; index++) {
        const Gpufeed__Transform *given = request->transforms[index];
        if (!table_member(plan->table, given->field, error)) {
            return fail_within(error, "transforms");
        }
        size_t field = find_field(plan, given->field);
        if (field == plan->field_count) {
            return fail(error, ERROR_INVALID, "field '%s' has transforms but is not among fields",
                        given->field);
        }
        if (!transform_add(&plan->recipes[field], given, error)) {
            return fail_within(error, "field '%s'", given->field);
        }
    }
    for (size_t field = 0; field < plan->field_count; field++) {
        if (!recipe_finish(&plan->recipes[field], error)) {
            return fail_within(error, "field '%s'", plan->names[field]);
        }
    }
    return true;
}

/* Adds up a sample's output, and refuses a batch that no emptying of the budget would admit. */
static bool weigh_batch(struct plan *plan, struct error *error)
{
    const struct ledger *ledger = &plan->device->ledger;
    uint64_t copies = plan->glance ? 1 : BATCHES_IN_USE;
    uint64_t known_bytes = 0;
    for (size_t field = 0; field < plan->field_count; field++) {
        const struct shape *shape = &plan->recipes[field].shape;
        uint64_t bytes = 0;
        if (shape_bytes(shape, 1, &bytes)) {
            known_bytes += bytes;
        } else {
            const struct field *stored = plan->columns[field]->field;
            bool is_coded = field_stays_coded(stored);
            bytes = column_stored_row_bytes(plan->columns[field]) *
                    (is_coded ? TYPICAL_COMPRESSION : 1) * dtypes[shape->dtype].size /
                    dtypes[stored->encoding.shape.dtype].size;
        }
        plan->sample_bytes = MIN(plan->sample_bytes + bytes, SIZE_LIMIT);

        uint64_t batch_bytes = known_bytes;
        if (!size_scale(&batch_bytes, plan->order.batch_size) ||
            batch_bytes * copies > ledger->budget) {
            return fail(error, ERROR_MEMORY,
                        "field '%s': a batch of %" PRIu64 " samples of %s is too large for the %s "
                        "budget of %s, which must hold %s; lower batch_size, or start the daemon "
                        "with a larger %s",
                        plan->names[field], plan->order.batch_size, size_text(known_bytes).text,
                        ledger->name, size_text(ledger->budget).text, copies > 1 ? "two" : "it",
                        ledger->option);
        }
    }
    return true;
}

/* The batches that fit in `bytes`, at `row_bytes` a sample. */
static uint64_t batches_in(const struct plan *plan, uint64_t bytes, uint64_t row_bytes)
{
    return bytes / MAX(row_bytes, 1) / plan->order.batch_size;
}

static uint64_t limit_group(const struct plan *plan, uint64_t group)
{
    group = MIN(group, GROUP_BATCHES_MAX);
    group = MIN(group, MAX(order_batches(&plan->order), GROUP_BATCHES_FOR_SHORT_EPOCHS));
    group = MIN(group, batches_in(plan, GROUP_SAMPLES_MAX, plan->field_count));
    group = MIN(group, batches_in(plan, GROUP_BYTES_MAX, plan->sample_bytes));
    /* What no cache takes waits in host memory until its group is made. */
    return MIN(group, batches_in(plan, host_ledger(plan)->budget / 32, plan->stored_bytes));
}

static void size_groups(struct plan *plan, uint32_t prefetch)
{
    const struct device *device = plan->device;
    uint64_t wanted = MAX(divide_up(device->group_samples, plan->order.batch_size),
                          batches_in(plan, device->group_bytes, plan->sample_bytes));
    uint64_t group = limit_group(plan, wanted);

    /* Leave as much as is taken, so that the next loader finds room too. */
    uint64_t room = MIN(ledger_room(&device->ledger, FOR_WORK), ledger_room(plan->quota, FOR_WORK));
    uint64_t share = MIN(device->ledger.budget / 4, room / 2);
    uint64_t slots = MAX(batches_in(plan, share, plan->sample_bytes), BATCHES_IN_USE + 1);
    uint64_t window_max =
        MIN(slots - BATCHES_IN_USE, batches_in(plan, WINDOW_SAMPLES_MAX, plan->field_count));
    uint64_t window = MIN(prefetch ? prefetch : MAX(group, 1) * GROUPS_AHEAD, window_max);
    plan->window_size = plan->glance ? 1 : (uint32_t)window;
    plan->group_size = (uint32_t)MAX(MIN(group, plan->window_size / GROUPS_AHEAD), 1);

    /* A CPU gains nothing from larger groups, which only leave its cache. */
    bool may_widen = !prefetch && !plan->glance && !device_is_host(device);
    uint64_t wide_window = WIDE_WINDOW_GROUPS * limit_group(plan, WIDE_GROUP_GROWTH * wanted);
    wide_window = may_widen ? MIN(wide_window, window_max) : 0;
    plan->window_size_max = (uint32_t)MAX(plan->window_size, wide_window);
}

static bool read_request(struct plan *plan, struct table *table, const Gpufeed__Feed *request,
                         struct ledger *quotas, struct error *error)
{
    plan->table = table_retain(table);
    plan->glance = request->glance;
    plan->skips_bad = request->skip_bad;
    plan->device = devices_find(table->cache->devices, request->device, error);
    if (!plan->device || !read_order(plan, request, error) || !read_fields(plan, request, error) ||
        !read_transforms(plan, request, error) || !weigh_batch(plan, error)) {
        return false;
    }
    if (plan->order.batch_size * plan->field_count > BATCH_SIZE_MAX) {
        return fail(error, ERROR_INVALID, "with %zu fields, batch_size is at most %zu",
                    plan->field_count, BATCH_SIZE_MAX / plan->field_count);
    }
    if (request->prefetch > PREFETCH_MAX) {
        return fail(error, ERROR_INVALID, "prefetch is at most %d batches", PREFETCH_MAX);
    }
    if (request->classic && device_is_host(plan->device)) {
        return fail(error, ERROR_INVALID, "classic handles are for a GPU, and this is the CPU");
    }
    plan->quota = &quotas[plan->device->index];
    plan->has_classic_slots = request->classic || !plan->device->has_descriptors;
    size_groups(plan, request->prefetch);
    return true;
}

struct plan *plan_create(struct table *table, const Gpufeed__Feed *request, struct ledger *quotas,
                         struct error *error)
{
    struct plan *plan = allocate(1, sizeof *plan, error);
    if (plan && !read_request(plan, table, request, quotas, error)) {
        plan_destroy(plan);
        return NULL;
    }
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan) {
        return;
    }
    for (size_t field = 0; field < plan->field_count; field++) {
        recipe_finalize(&plan->recipes[field]);
    }
    if (plan->table) {
        population_finalize(&plan->order.population, host_ledger(plan));
    }
    table_release(plan->table);
    free((void *)plan->names);
    free((void *)plan->columns);
    free(plan->recipes);
    free(plan);
}
