#include "daemon/feed/setback.h"

#include "daemon/cache/eviction.h"

/* Loaders take turns with the memory for transit for so long before a cache makes more of it. */
#define TURNS_NANOSECONDS UINT64_C(1000000000)
#define PATIENCE_NANOSECONDS UINT64_C(30000000000)

bool setback_has_passed(const struct setback *setback, const struct ring *ring)
{
    if (setback->kind == SETBACK_SLOTS) {
        return ring->fields[setback->growth.field].taken_count < setback->slots_taken;
    }
    return setback->may_be_own_doing;
}

static bool resolve_transit(const struct setback *setback, const struct plan *plan, uint64_t since)
{
    struct cache *cache = plan->table->cache;
    struct device *host = plan->device->host;
    struct ledger *ledger = &host->ledger;
    if (ledger->refused_at < setback->job_began_at) {
        return false;
    }
    uint64_t needed = plan->stored_bytes;
    if (!size_scale(&needed, plan->order.batch_size)) {
        return false;
    }
    uint64_t room = ledger_room(ledger, FOR_WORK);
    uint64_t waited = uv_hrtime() - since;
    bool takes_turns = setback->was_contended && needed <= room + ledger->in_transit;
    if (takes_turns && waited < TURNS_NANOSECONDS) {
        return true;
    }
    return evict_bytes(cache, host, MAX(needed - MIN(needed, room), ledger->shortfall)) ||
           (takes_turns && waited < PATIENCE_NANOSECONDS);
}

struct error setback_resolve(const struct setback *setback, const struct ring *ring,
                             const struct plan *plan, uint64_t since)
{
    struct error error = setback->kind == SETBACK_SLOTS
                             ? growth_explain(&setback->growth, ring, plan)
                             : setback->error;
    if (error.code != ERROR_MEMORY) {
        return error;
    }
    bool may_pass = setback->kind == SETBACK_TRANSIT
                        ? resolve_transit(setback, plan, since)
                        : evict_for_refusals(plan->table->cache, setback->job_began_at);
    /* A loader that has just closed may be about to give its share back, or have done so since. */
    const struct cache *cache = plan->table->cache;
    may_pass |=
        cache->releases || cache->closing_loaders || cache->loader_gone_at > setback->job_began_at;
    /* Slots and staging for the CPU share the host's budget with whatever is in transit. */
    may_pass |= plan->device->host->ledger.in_transit && setback->kind != SETBACK_TRANSIT &&
                uv_hrtime() - since < TURNS_NANOSECONDS;
    error.code = may_pass ? ERROR_BUSY : ERROR_MEMORY;
    return error;
}
