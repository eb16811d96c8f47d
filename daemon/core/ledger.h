/* Counts the memory of one device against its budget. Any thread may use a ledger. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdint.h>

enum purpose {
    /* Slots, staging and scratch, without which no batch is made. May use the whole budget. */
    FOR_WORK,
    /* Data on its way to a cache. It lives in the headroom, and never crowds its own place out. */
    FOR_TRANSIT,
    /* Published data and views. They leave headroom, so that a late loader finds room to work. */
    FOR_KEEPS,
    /* What can be read again. It leaves the headroom too, and whatever is on hold. */
    FOR_CACHE,
};

struct ledger {
    const char *name;   /* for messages: "host" or "GPU" */
    const char *option; /* the flag that sets the budget */
    _Atomic uint64_t budget;
    _Atomic uint64_t used;
    _Atomic uint64_t in_transit; /* of what is used */

    /* The last time that work or transit found no room, and how much it lacked. */
    _Atomic uint64_t refused_at;
    _Atomic uint64_t shortfall;

    _Atomic uint64_t held;
    _Atomic uint64_t held_until;
};

/* What caches may take of the budget between them. */
uint64_t ledger_cache_budget(const struct ledger *ledger);

/* How much could be charged now. */
uint64_t ledger_room(const struct ledger *ledger, enum purpose purpose);

/* How much would have to be refunded before `bytes` could be charged. */
uint64_t ledger_lack(const struct ledger *ledger, uint64_t bytes, enum purpose purpose);

MUST_CHECK bool ledger_charge(struct ledger *ledger, uint64_t bytes, enum purpose purpose,
                              struct error *error);
void ledger_refund(struct ledger *ledger, uint64_t bytes, enum purpose purpose);

/* For a refusal that was not the ledger's own. */
void ledger_note_refusal(struct ledger *ledger, uint64_t shortfall);

/*
 * Keeps FOR_CACHE out of the last `bytes` of the budget, so that it does not take back what it has
 * just been made to give up. A hold lapses in a few seconds, so nobody has to remember to lift it.
 */
void ledger_hold(struct ledger *ledger, uint64_t bytes);

/* Renews a hold that has not lapsed. */
void ledger_prolong(struct ledger *ledger);
