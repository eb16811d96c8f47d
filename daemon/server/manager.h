/* What the daemon and systemd say to each other. With no service manager, it does nothing. */
#pragma once

#include "base/error.h"
#include "daemon/core/keeper.h"

#include <uv.h>

struct manager {
    bool is_present;
    struct keeper keeper; /* its descriptor store */
    uv_timer_t watchdog;

    /* What the daemon was started with. */
    int listener; /* or -1 */
    struct keepsake *keepsakes;
    size_t keepsake_count;
};

/* Before there is any other thread, since it changes the environment. */
MUST_CHECK bool manager_initialize(struct manager *manager, struct error *error);
void manager_finalize(struct manager *manager);

/* From here on the loop itself answers the watchdog, so a loop that is stuck is noticed. */
void manager_report_ready(struct manager *manager, uv_loop_t *loop);

void manager_report_reloading(bool is_under_way);
void manager_report_stopping(struct manager *manager);
