#include "daemon/server/claims.h"

#include <errno.h>
#include <signal.h>
#include <utlist.h>

enum {
    CLAIM_MILLISECONDS = 60000,
    UNCLAIMED_HOURS_MAX = 24,
};

/*
 * A client notices a restart only when it next asks for something, which may be an epoch away. Nor
 * does the first opening end the wait: it may be part of a join that has to be tried again.
 */
static bool is_still_awaited(const struct server *server, const struct dataset *dataset)
{
    if (dataset->opened_at) {
        return uv_hrtime() - dataset->opened_at < CLAIM_MILLISECONDS * UINT64_C(1000000);
    }
    uint64_t hours = (uv_hrtime() - server->started_at) / UINT64_C(3600000000000);
    return hours < UNCLAIMED_HOURS_MAX && dataset->publisher > 0 &&
           (kill(dataset->publisher, 0) == 0 || errno != ESRCH);
}

static void end_waits(uv_timer_t *timer)
{
    const struct server *server = timer->loop->data;
    struct dataset *dataset = NULL;
    struct dataset *following = NULL;
    DL_FOREACH_SAFE(server->cache.datasets, dataset, following) {
        if (dataset->awaits_claim && !is_still_awaited(server, dataset)) {
            dataset_end_wait(dataset);
        }
    }
}

void claims_watch(struct server *server)
{
    uv_timer_start(&server->claims, end_waits, CLAIM_MILLISECONDS, CLAIM_MILLISECONDS);
}
