#include "daemon/core/ledger.h"

#include "base/size.h"

#include <assert.h>
#include <uv.h>

#define HEADROOM_MAX (4 * GIB)
#define HOLD_NANOSECONDS UINT64_C(3000000000)

static bool is_on_hold(const struct ledger *ledger)
{
    return ledger->held && uv_hrtime() < ledger->held_until;
}

uint64_t ledger_cache_budget(const struct ledger *ledger)
{
    uint64_t budget = ledger->budget;
    return budget - MIN(budget / 4, HEADROOM_MAX);
}

static uint64_t limit_for(const struct ledger *ledger, enum purpose purpose)
{
    uint64_t headroom = purpose >= FOR_KEEPS ? MIN(ledger->budget / 4, HEADROOM_MAX) : 0;
    if (purpose == FOR_CACHE && is_on_hold(ledger)) {
        headroom = clamp(ledger->held, headroom, ledger->budget);
    }
    uint64_t in_transit = ledger->in_transit;
    return ledger->budget - headroom + MIN(in_transit, headroom);
}

static uint64_t room_beside(const struct ledger *ledger, uint64_t used, enum purpose purpose)
{
    uint64_t limit = limit_for(ledger, purpose);
    return limit > used ? limit - used : 0;
}

uint64_t ledger_room(const struct ledger *ledger, enum purpose purpose)
{
    return room_beside(ledger, ledger->used, purpose);
}

uint64_t ledger_lack(const struct ledger *ledger, uint64_t bytes, enum purpose purpose)
{
    uint64_t limit = limit_for(ledger, purpose);
    uint64_t wanted = ledger->used + bytes;
    return bytes && wanted > limit ? wanted - limit : 0;
}

void ledger_note_refusal(struct ledger *ledger, uint64_t shortfall)
{
    ledger->shortfall = shortfall;
    ledger->refused_at = uv_hrtime();
}

void ledger_hold(struct ledger *ledger, uint64_t bytes)
{
    ledger->held = is_on_hold(ledger) ? MAX(ledger->held, bytes) : bytes;
    ledger->held_until = uv_hrtime() + HOLD_NANOSECONDS;
}

void ledger_prolong(struct ledger *ledger)
{
    if (is_on_hold(ledger)) {
        ledger_hold(ledger, 0);
    }
}

bool ledger_charge(struct ledger *ledger, uint64_t bytes, enum purpose purpose, struct error *error)
{
    uint64_t used = ledger->used;
    do {
        uint64_t room = room_beside(ledger, used, purpose);
        if (bytes > room) {
            if (purpose < FOR_KEEPS) {
                ledger_note_refusal(ledger, bytes - room);
            }
            return fail(error, ERROR_MEMORY,
                        "%s is needed, but the %s budget of %s has %s left; "
                        "start the daemon with a larger %s",
                        size_text(bytes).text, ledger->name, size_text(ledger->budget).text,
                        size_text(room).text, ledger->option);
        }
    } while (!atomic_compare_exchange_weak(&ledger->used, &used, used + bytes));
    ledger->in_transit += purpose == FOR_TRANSIT ? bytes : 0;
    return true;
}

void ledger_refund(struct ledger *ledger, uint64_t bytes, enum purpose purpose)
{
    assert(bytes <= ledger->used);
    ledger->in_transit -= purpose == FOR_TRANSIT ? bytes : 0;
    ledger->used -= bytes;
}
