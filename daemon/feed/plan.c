#include "daemon/feed/plan.h"

#include "base/memory.h"
#include "daemon/feed/landmarks.h"
#include "daemon/feed/population.h"
#include "proto/messages.h"

#include <inttypes.h>
#include <stdlib.h>

#define GROUP_BYTES_MAX (512 * MIB)

enum {
    GROUP_BATCHES_MAX = 256,
    GROUP_CHORES_MAX = 1 << 17, /* the loop does them in one turn */
    GROUP_BATCHES_FOR_SHORT_EPOCHS = 8,
    GROUPS_AHEAD = 3,
    WIDE_GROUP_GROWTH = 4,
    /* Their messages may all be waiting for a client that has paused. */
    WINDOW_SAMPLES_MAX = GROUPS_AHEAD * BATCH_SIZE_MAX,
    /* For sizing groups of pictures that nothing resizes. */
    TYPICAL_COMPRESSION = 8,
    /* About what a group, its fetch and its jobs hold for each field of each row. */
    TABLE_BYTES_PER_SAMPLE = 80,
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
    plan->guides[field] = field;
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
    plan->guides = allocate(table->member_count, sizeof *plan->guides, error);
    plan->landmarks = allocate(table->member_count, sizeof(struct landmarks *), error);
    if (!plan->names || !plan->columns || !plan->recipes || !plan->guides || !plan->landmarks) {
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

static bool find_transformed(const struct plan *plan, const char *name, size_t *field,
                             struct error *error)
{
    if (!table_member(plan->table, name, error)) {
        return fail_within(error, "transforms");
    }
    *field = find_field(plan, name);
    return *field < plan->field_count ||
           fail(error, ERROR_INVALID, "field '%s' has transforms but is not among fields", name);
}

static bool add_transform(struct plan *plan, struct chain *chains, const Gpufeed__Transform *given,
                          struct error *error)
{
    size_t field = 0;
    size_t leader = 0;
    if (!find_transformed(plan, given->field, &field, error) ||
        !find_transformed(plan, *given->leader ? given->leader : given->field, &leader, error)) {
        return false;
    }
    /* A leader's first mask guides it. */
    plan->guides[leader] = plan->guides[leader] == leader ? field : plan->guides[leader];
    return chain_add(&chains[field], given, leader == field ? NULL : &plan->recipes[leader],
                     error) ||
           fail_within(error, "field '%s'", given->field);
}

static bool finish_field(struct plan *plan, struct chain *chain, size_t field, struct error *error)
{
    const struct recipe *recipe = &plan->recipes[field];
    if (recipe->leader && recipe->leader->leader) {
        return fail(error, ERROR_INVALID, "it is a mask of '%s', which is a mask itself",
                    recipe->leader->field);
    }
    if (!chain_finish(chain, error)) {
        return false;
    }
    if (!recipe->wants_landmarks) {
        return true;
    }
    const size_t guide =
        plan->guides[recipe->leader ? recipe->leader - plan->recipes : (ptrdiff_t)field];
    plan->guides[field] = guide;
    if (!plan->recipes[guide].wants_landmarks) {
        return fail(error, ERROR_INVALID, "RandomForegroundCrop: the mask '%s' must have it too",
                    plan->names[guide]);
    }
    if (!plan->landmarks[guide]) {
        plan->landmarks[guide] =
            landmarks_create(plan->columns[guide], plan->table->length, host_ledger(plan), error);
    }
    return plan->landmarks[guide] != NULL;
}

static bool read_transforms(struct plan *plan, const Gpufeed__Feed *request, struct error *error)
{
    struct chain *chains = allocate(plan->field_count, sizeof *chains, error);
    bool is_sound = chains != NULL;
    for (size_t field = 0; is_sound && field < plan->field_count; field++) {
        chains[field].recipe = &plan->recipes[field];
    }
    for (size_t index = 0; is_sound && index < request->n_transforms; index++) {
        is_sound = add_transform(plan, chains, request->transforms[index], error);
    }
    is_sound = is_sound &&
               mixer_initialize(&plan->mixer, request, plan->recipes, plan->field_count, error);
    size_t channel_values = 0;
    for (size_t field = 0; is_sound && field < plan->field_count; field++) {
        is_sound = finish_field(plan, &chains[field], field, error);
        channel_values += recipe_channel_values(&plan->recipes[field]);
        is_sound = (is_sound && check_channel_values(channel_values, error)) ||
                   fail_within(error, "field '%s'", plan->names[field]);
    }
    free(chains);
    return is_sound;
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

/* For each sample, the loop looks up every field, and measures it if its size may vary. */
static uint64_t count_chores(const struct plan *plan)
{
    uint64_t chores = plan->field_count;
    for (size_t field = 0; field < plan->field_count; field++) {
        const struct recipe *recipe = &plan->recipes[field];
        if (recipe_varies(recipe) && !recipe_pads(recipe)) {
            chores += recipe->pass_count + recipe->step_count;
        }
    }
    return chores;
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
    group = MIN(group, batches_in(plan, GROUP_CHORES_MAX, count_chores(plan)));
    return MIN(group, batches_in(plan, GROUP_BYTES_MAX, plan->sample_bytes));
}

/* What no cache takes waits in host memory until its group is made. */
static uint64_t limit_transit(const struct plan *plan, uint64_t group)
{
    return MIN(group, batches_in(plan, host_ledger(plan)->budget / 32, plan->stored_bytes));
}

/* A short row is smaller than its entries in the tables, whose new pages the loop must fault in. */
static uint64_t working_bytes(const struct plan *plan)
{
    return plan->sample_bytes + plan->field_count * TABLE_BYTES_PER_SAMPLE;
}

static void size_groups(struct plan *plan, uint32_t prefetch)
{
    const struct device *device = plan->device;
    uint64_t wanted = MAX(divide_up(device->group_samples, plan->order.batch_size),
                          batches_in(plan, device->group_bytes, working_bytes(plan)));
    uint64_t group = limit_transit(plan, limit_group(plan, wanted));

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
    bool fits = plan->stored_bytes <= device->ledger.budget / 2 / plan->order.population.count;
    uint64_t wide_group = limit_group(plan, WIDE_GROUP_GROWTH * wanted);
    wide_group = fits ? wide_group : limit_transit(plan, wide_group);
    uint64_t wide_window = may_widen ? MIN(WIDE_WINDOW_GROUPS * wide_group, window_max) : 0;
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
    const uint64_t chores = count_chores(plan);
    if (plan->order.batch_size * chores > BATCH_SIZE_MAX) {
        return fail(error, ERROR_INVALID, "with %zu field%s%s, batch_size is at most %" PRIu64,
                    plan->field_count, plan->field_count == 1 ? "" : "s",
                    chores > plan->field_count ? " and sizes that vary" : "",
                    BATCH_SIZE_MAX / chores);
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
        landmarks_destroy(plan->landmarks[field]);
    }
    mixer_finalize(&plan->mixer);
    if (plan->table) {
        population_finalize(&plan->order.population, host_ledger(plan));
    }
    table_release(plan->table);
    free((void *)plan->names);
    free((void *)plan->columns);
    free(plan->recipes);
    free(plan->guides);
    free((void *)plan->landmarks);
    free(plan);
}
