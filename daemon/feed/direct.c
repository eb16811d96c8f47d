#include "daemon/feed/direct.h"

#include "daemon/feed/unpack.h"

#include <stdlib.h>

enum {
    /* A call to a GPU's driver costs about as much as so many jobs. */
    RUN_ROWS_MIN = 1024,
    ROWS_PER_ENVOY_MIN = 16,
};

static bool is_as_stored(const struct plan *plan, size_t field)
{
    const struct column *column = plan->columns[field];
    const struct recipe *recipe = &plan->recipes[field];
    return !recipe->pass_count && !recipe->leader && !plan->landmarks[field] && !column->windows &&
           column->row_bytes && !column_appends(column, plan->device);
}

static bool is_all_as_stored(const struct plan *plan)
{
    for (size_t field = 0; field < plan->field_count; field++) {
        if (!is_as_stored(plan, field)) {
            return false;
        }
    }
    return true;
}

static bool has_all_chunks(const struct column *column, const struct device *device)
{
    for (uint64_t chunk = 0; chunk < column->chunk_count; chunk++) {
        if (!column_find(column, device, chunk)) {
            return false;
        }
    }
    return true;
}

static bool has_rows(const struct group *group, const struct column *column)
{
    const struct device *device = group->plan->device;
    if (column->chunk_count < group->row_count && has_all_chunks(column, device)) {
        return true;
    }
    for (uint64_t row = 0; row < group->row_count;) {
        const uint64_t chunk = group->rows[row] / column->chunk_rows;
        if (!column_find(column, device, chunk)) {
            return false;
        }
        row += column_count_in_chunk(column, chunk, group->rows + row, group->row_count - row);
    }
    return true;
}

bool direct_suits(const struct group *group)
{
    const struct plan *plan = group->plan;
    bool suits = is_all_as_stored(plan);
    for (size_t field = 0; suits && field < plan->field_count; field++) {
        suits = has_rows(group, plan->columns[field]);
    }
    return suits;
}

static bool will_be_cached(const struct column *column, const struct device *device)
{
    return !unpack_is_needed(column) && column_takes_copies(column, device) &&
           column_has_leeway(column, device, device, SIZE_LIMIT);
}

size_t direct_choose_envoys(struct group *group)
{
    const struct plan *plan = group->plan;
    const size_t most = plan->glance ? 0 : group->row_count / ROWS_PER_ENVOY_MIN;
    bool suits = most > 0 && is_all_as_stored(plan);
    for (size_t field = 0; suits && field < plan->field_count; field++) {
        suits = will_be_cached(plan->columns[field], plan->device);
    }
    group->envoys = suits ? malloc(most * sizeof *group->envoys) : NULL;

    size_t count = 0;
    uint64_t row = 0;
    while (group->envoys && count < most && row < group->row_count) {
        const uint64_t *rows = group->rows + row;
        size_t alike = group->row_count - row;
        for (size_t field = 0; field < plan->field_count; field++) {
            const struct column *column = plan->columns[field];
            alike = column_count_in_chunk(column, *rows / column->chunk_rows, rows, alike);
        }
        group->envoys[count++] = *rows;
        row += alike;
    }
    return row == group->row_count ? count : 0;
}

/* The rows of one batch from some row on. */
struct stretch {
    const uint8_t *array;
    const uint64_t *rows;
    uint64_t count;
    uint8_t *target;
};

static struct stretch stretch_at(const struct group *group, size_t field, uint64_t first,
                                 uint64_t end)
{
    const struct column *column = group->plan->columns[field];
    const struct batch *batch = &group->batches[group->batch_of[first]];
    return (struct stretch){
        .array = column->replicas[group->plan->device->index].region->base,
        .rows = group->rows + first,
        .count = MIN(end, batch->first_row + batch->rows) - first,
        .target = batch->outputs[field].address + (first - batch->first_row) * column->row_bytes,
    };
}

static bool is_run(const struct stretch *stretch)
{
    uint64_t index = 1;
    while (index < stretch->count && stretch->rows[index] == stretch->rows[0] + index) {
        index++;
    }
    return index == stretch->count;
}

bool direct_copy_runs(const struct group *group, size_t field, uint64_t *first, uint64_t end,
                      struct error *error)
{
    struct device *device = group->plan->device;
    const uint64_t row_bytes = group->plan->columns[field]->row_bytes;
    const bool is_worth_it = device_is_host(device) || group->batches[0].rows >= RUN_ROWS_MIN;
    while (is_worth_it && *first < end) {
        const struct stretch stretch = stretch_at(group, field, *first, end);
        if (!is_run(&stretch)) {
            break;
        }
        if (!device->operations->copy(device, stretch.target,
                                      stretch.array + stretch.rows[0] * row_bytes,
                                      stretch.count * row_bytes, error)) {
            return false;
        }
        *first += stretch.count;
    }
    return true;
}

void direct_add_jobs(const struct group *group, size_t field, uint64_t first, uint64_t end,
                     struct launch *gather)
{
    const uint64_t row_bytes = gather->row_bytes;
    while (first < end) {
        const struct stretch stretch = stretch_at(group, field, first, end);
        struct gather_job *jobs = (struct gather_job *)gather->jobs + gather->job_count;
        for (uint64_t index = 0; index < stretch.count; index++) {
            jobs[index] = (struct gather_job){stretch.array + stretch.rows[index] * row_bytes,
                                              stretch.target + index * row_bytes};
        }
        gather->job_count += (uint32_t)stretch.count;
        first += stretch.count;
    }
}
