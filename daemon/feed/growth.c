#include "daemon/feed/growth.h"

#include <inttypes.h>

enum {
    SHARES_OF_BUDGET = 4
};

static uint64_t power_of_two_above(uint64_t value)
{
    return UINT64_C(1) << (64 - __builtin_clzll((value - 1) | 1));
}

bool growth_plan(struct growth *growth, const struct ring *ring, const struct plan *plan,
                 struct shortage shortage)
{
    const struct ring_field *field = &ring->fields[shortage.field];
    growth->field = shortage.field;
    growth->slot_bytes = round_up(MAX(shortage.bytes, 1), SLOT_ALIGNMENT);
    growth->vital_slots =
        field->slot_count ? field->taken_count < BATCHES_IN_USE : MIN(ring->size, BATCHES_IN_USE);
    growth->segment = NULL;
    growth->error.code = ERROR_NONE;

    if (shape_varies(&plan->recipes[shortage.field].shape) && !plan->glance) {
        /* A few sizes of slot serve batches of all shapes. Nobody knows how many need this one. */
        growth->slot_bytes = power_of_two_above(growth->slot_bytes);
        growth->slots = MAX(field->bytes / 2 / growth->slot_bytes, 1);
    } else if (field->slot_count < ring->size) {
        growth->slots = ring->size - field->slot_count;
    } else {
        growth->slots = MAX(field->slot_count / 2, shortage.batches);
    }

    if (field->taken_count >= ring->size) {
        uint64_t limit = plan->device->ledger.budget / SHARES_OF_BUDGET;
        growth->slots = MIN(growth->slots, (limit - MIN(field->bytes, limit)) / growth->slot_bytes);
    }
    return growth->slots > 0;
}

static struct segment *create_segment(const struct plan *plan, uint64_t bytes, struct error *error)
{
    bytes = round_up(bytes, plan->device->granularity);
    if (!ledger_charge(plan->quota, bytes, FOR_WORK, error)) {
        error_set(error, ERROR_MEMORY,
                  "this user's slots would pass their limit of %s; close a loader, lower "
                  "batch_size, or have limits.slot_memory raised",
                  size_text(plan->quota->budget).text);
        return NULL;
    }
    struct segment *segment = plan->has_classic_slots
                                  ? segment_create_classic(plan->device, bytes, error)
                                  : segment_create(plan->device, bytes, error);
    if (!segment) {
        ledger_refund(plan->quota, bytes, FOR_WORK);
    }
    return segment;
}

void growth_undo(struct growth *growth, const struct plan *plan)
{
    if (growth->segment) {
        ledger_refund(plan->quota, growth->segment->bytes, FOR_WORK);
        segment_destroy(growth->segment);
    }
}

void growth_allocate(struct growth *growth, const struct plan *plan)
{
    struct device *device = plan->device;
    /* Leave room for other fields and other loaders, and above all for scratch. */
    const struct ledger *ledger = &device->ledger;
    uint64_t room = ledger_room(ledger, FOR_WORK);
    uint64_t spare = room - MIN(room, MAX(room / 2, MIN(ledger->budget / 8, GIB)));
    uint64_t slots = MIN((spare - spare % device->granularity) / growth->slot_bytes, growth->slots);
    slots = MIN(slots, ledger_room(plan->quota, FOR_WORK) / growth->slot_bytes);
    if (!slots && !growth->vital_slots) {
        error_set(&growth->error, ERROR_MEMORY, "the budget has no room for more slots");
        return;
    }
    slots = MAX(slots, growth->vital_slots);
    do {
        growth->segment = create_segment(plan, slots * growth->slot_bytes, &growth->error);
        slots /= 2;
    } while (!growth->segment && growth->error.code == ERROR_MEMORY && slots);
}

struct error growth_explain(const struct growth *growth, const struct ring *ring,
                            const struct plan *plan)
{
    const struct ring_field *field = &ring->fields[growth->field];
    struct error error = growth->error;
    if (!error.code || (error.code == ERROR_MEMORY && !growth->vital_slots)) {
        error_set(&error, ERROR_HELD,
                  "%" PRIu64 " of its batches are still referenced, and its slots cannot grow past "
                  "%s; copy the arrays that you keep, and let the batches go",
                  field->taken_count, size_text(field->bytes).text);
    }
    error_prefix(&error, "field '%s'", plan->names[growth->field]);
    return error;
}
