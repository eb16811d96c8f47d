#include "daemon/core/ledger.h"

#include "base/size.h"

#include <assert.h>

#define HEADROOM_MAX (4 * GIB)

static uint64_t room_beside(const struct ledger *ledger, uint64_t used, enum purpose purpose)
{
    uint64_t headroom = purpose == FOR_CACHE ? MIN(ledger->budget / 4, HEADROOM_MAX) : 0;
    uint64_t in_transit = ledger->in_transit;
    uint64_t limit = ledger->budget - headroom + MIN(in_transit, headroom);
    return limit > used ? limit - used : 0;
}

uint64_t ledger_room(const struct ledger *ledger, enum purpose purpose)
{
    return room_beside(ledger, ledger->used, purpose);
}

bool ledger_charge(struct ledger *ledger, uint64_t bytes, enum purpose purpose, struct error *error)
{
    uint64_t used = ledger->used;
    do {
        uint64_t room = room_beside(ledger, used, purpose);
        if (bytes > room) {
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
