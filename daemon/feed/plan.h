/* A plan is all that one loader asked for, checked. It never changes, so any thread reads it. */
#pragma once

#include "daemon/cache/table.h"
#include "daemon/feed/mixer.h"
#include "daemon/feed/order.h"
#include "daemon/feed/recipe.h"
#include "proto/gpufeed.pb-c.h"

enum {
    /* Less with more fields, or sizes that vary: the loop sees to a whole batch in one turn. */
    BATCH_SIZE_MAX = 1 << 20,
    WORLD_MAX = 1 << 20,
    PREFETCH_MAX = 1 << 16,
    /* A loop still holds one batch while it asks for the next. */
    BATCHES_IN_USE = 2,
};

struct plan {
    struct table *table;
    struct device *device;
    struct ledger *quota;
    struct order order;
    bool glance;
    bool skips_bad;
    bool has_classic_slots;

    size_t field_count;
    const char **names;
    struct column **columns;
    struct recipe *recipes;
    size_t *guides;               /* the field whose foreground a field's crop seeks */
    struct landmarks **landmarks; /* of each such guide; NULL for other fields */
    struct mixer mixer;

    uint64_t stored_bytes;    /* read for one sample that is not cached, on average */
    uint64_t sample_bytes;    /* written for one sample; a guess if shapes vary */
    uint32_t group_size;      /* batches made at once */
    uint32_t window_size;     /* batches made ahead */
    uint32_t window_size_max; /* for a client that is too fast for those */
};

/* `quotas` has a ledger for each device, which all slots of one user count against. */
MUST_CHECK struct plan *plan_create(struct table *table, const Gpufeed__Feed *request,
                                    struct ledger *quotas, struct error *error);
void plan_destroy(struct plan *plan);
