#include "daemon/feed/population.h"

#include "base/memory.h"
#include "base/size.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A row and a weight are the same size. */
enum {
    ENTRY_BYTES = 8
};

bool rows_check(const uint64_t *rows, size_t count, uint64_t length, struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        if (rows[index] >= length) {
            return fail(error, ERROR_INVALID, "there is no sample %" PRIu64 " among %" PRIu64,
                        rows[index], length);
        }
    }
    return true;
}

static void *create_table(uint64_t count, struct ledger *ledger, struct error *error)
{
    if (!ledger_charge(ledger, count * ENTRY_BYTES, FOR_WORK, error)) {
        error_prefix(error, "the loader's rows and weights");
        return NULL;
    }
    void *table = allocate(count, ENTRY_BYTES, error);
    if (!table) {
        ledger_refund(ledger, count * ENTRY_BYTES, FOR_WORK);
    }
    return table;
}

static void destroy_table(const void *table, uint64_t count, struct ledger *ledger)
{
    if (table) {
        free((void *)table);
        ledger_refund(ledger, count * ENTRY_BYTES, FOR_WORK);
    }
}

static bool read_range(struct population *population, const Gpufeed__Range *range, uint64_t length,
                       struct error *error)
{
    *population = (struct population){range->count, .first = range->first, .step = range->step};
    uint64_t span = range->step < 0 ? -(uint64_t)range->step : (uint64_t)range->step;
    bool is_within = range->count && range->count <= length && range->first < length &&
                     size_scale(&span, range->count - 1) &&
                     span <= (range->step < 0 ? range->first : length - 1 - range->first);
    return is_within || fail(error, ERROR_INVALID,
                             "%" PRIu64 " samples from %" PRIu64 " on, %" PRId64
                             " apart, are not all among %" PRIu64,
                             range->count, range->first, range->step, length);
}

static bool read_rows(struct population *population, const Gpufeed__Feed *request, uint64_t length,
                      struct ledger *ledger, struct error *error)
{
    uint64_t *rows = rows_check(request->rows, request->n_rows, length, error)
                         ? create_table(request->n_rows, ledger, error)
                         : NULL;
    if (!rows) {
        return false;
    }
    population->count = request->n_rows;
    population->rows = memcpy(rows, request->rows, request->n_rows * sizeof *rows);
    return true;
}

static bool read_weights(struct population *population, const Gpufeed__Feed *request,
                         struct ledger *ledger, struct error *error)
{
    const double *weights = request->weights;
    if (request->n_weights != population->count) {
        return fail(error, ERROR_INVALID, "there are %zu weights for %" PRIu64 " samples",
                    request->n_weights, population->count);
    }
    if (!request->shuffle) {
        return fail(error, ERROR_INVALID, "weights draw samples at random, so they need shuffle");
    }
    double largest = 0;
    for (size_t index = 0; index < request->n_weights; index++) {
        if (!isfinite(weights[index]) || weights[index] < 0) {
            return fail(error, ERROR_INVALID,
                        "weight %zu is %g; each must be finite and at least 0", index,
                        weights[index]);
        }
        largest = MAX(largest, weights[index]);
    }
    if (largest == 0) {
        return fail(error, ERROR_INVALID, "all weights are 0, so no sample can be drawn");
    }

    /* As shares of the largest, their sum can neither overflow nor vanish. */
    double *sums = create_table(population->count, ledger, error);
    double sum = 0;
    for (size_t index = 0; sums && index < request->n_weights; index++) {
        sum += weights[index] / largest;
        sums[index] = sum;
    }
    population->sums = sums;
    return sums != NULL;
}

bool population_initialize(struct population *population, const Gpufeed__Feed *request,
                           uint64_t length, struct ledger *ledger, struct error *error)
{
    *population = (struct population){.count = length, .step = 1};
    if (request->range && request->n_rows) {
        return fail(error, ERROR_INVALID, "give a loader rows or a range of them, not both");
    }
    return (!request->range || read_range(population, request->range, length, error)) &&
           (!request->n_rows || read_rows(population, request, length, ledger, error)) &&
           (!request->n_weights || read_weights(population, request, ledger, error));
}

void population_finalize(struct population *population, struct ledger *ledger)
{
    destroy_table(population->rows, population->count, ledger);
    destroy_table(population->sums, population->count, ledger);
}
