#include "daemon/server/manager.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/size.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

static void keep(const char *name, int descriptor)
{
    /* Polled, a GPU's descriptor would seem to have hung up, and be thrown away. */
    char message[KEEPSAKE_NAME_SIZE + 32];
    snprintf(message, sizeof message, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    int result = descriptor < 0 ? 0 : sd_pid_notify_with_fds(0, false, message, &descriptor, 1);
    if (result < 0) {
        log_warning("part of the cache will not survive a restart: %s", strerror(-result));
    }
}

static void forget(const char *name)
{
    int result = sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
    if (result < 0) {
        log_warning("the service manager still holds memory that was freed: %s", strerror(-result));
    }
}

bool manager_initialize(struct manager *manager, struct error *error)
{
    *manager = (struct manager){.keeper = {keep, forget, false}, .listener = -1};
    manager->is_present = getenv("NOTIFY_SOCKET") != NULL;
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    if (count < 0) {
        return fail_system(error, -count, "cannot take the service manager's descriptors");
    }
    manager->keepsakes = allocate((size_t)count, sizeof *manager->keepsakes, error);
    for (int index = 0; index < count; index++) {
        int descriptor = SD_LISTEN_FDS_START + index;
        if (manager->listener < 0 && sd_is_socket_unix(descriptor, SOCK_STREAM, 1, NULL, 0) > 0) {
            manager->listener = descriptor;
        } else if (manager->keepsakes) {
            struct keepsake *keepsake = &manager->keepsakes[manager->keepsake_count++];
            snprintf(keepsake->name, sizeof keepsake->name, "%s", names[index]);
            keepsake->descriptor = descriptor;
        }
        free(names[index]);
    }
    free((void *)names);
    return manager->keepsakes != NULL;
}

void manager_finalize(struct manager *manager)
{
    free(manager->keepsakes);
}

static void answer_watchdog(uv_timer_t *timer)
{
    sd_notify(false, "WATCHDOG=1");
}

void manager_report_ready(struct manager *manager, uv_loop_t *loop)
{
    uint64_t microseconds = 0;
    if (sd_watchdog_enabled(false, &microseconds) > 0) {
        uv_timer_init(loop, &manager->watchdog);
        uv_timer_start(&manager->watchdog, answer_watchdog, 0, MAX(microseconds / 1000 / 4, 1));
    }
    sd_notify(false, "READY=1");
}

void manager_report_reloading(bool is_under_way)
{
    sd_notify(false, is_under_way ? "RELOADING=1" : "READY=1");
}

void manager_report_stopping(struct manager *manager)
{
    sd_notify(false, "STOPPING=1");
    if (uv_is_active((uv_handle_t *)&manager->watchdog)) {
        uv_close((uv_handle_t *)&manager->watchdog, NULL);
    }
}
