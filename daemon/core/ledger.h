/* Counts the memory of one device against its budget. Any thread may use a ledger. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdint.h>

enum purpose {
    /* Slots, staging and scratch, without which no batch is made. May use the whole budget. */
    FOR_WORK,
    /* Data on its way to a cache. It lives in the headroom, so it never crowds its own place out.
     */
    FOR_TRANSIT,
    /* Leaves headroom, so that a loader that comes late still finds room to work. */
    FOR_CACHE,
};

struct ledger {
    const char *name;   /* for messages: "host" or "GPU" */
    const char *option; /* the flag that sets the budget */
    uint64_t budget;
    _Atomic uint64_t used;
    _Atomic uint64_t in_transit; /* of what is used */
};

/* How much could be charged now. */
uint64_t ledger_room(const struct ledger *ledger, enum purpose purpose);

MUST_CHECK bool ledger_charge(struct ledger *ledger, uint64_t bytes, enum purpose purpose,
                              struct error *error);
void ledger_refund(struct ledger *ledger, uint64_t bytes, enum purpose purpose);
