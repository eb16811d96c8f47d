#include "daemon/server/reload.h"

#include "base/log.h"
#include "base/memory.h"
#include "daemon/server/metrics.h"
#include "daemon/server/preload.h"
#include "daemon/server/requests.h"

#include <stdlib.h>
#include <string.h>

struct reload {
    struct task task;
    struct server *server;
    bool is_outdated; /* another signal has come since the file was read */
    struct config *config;
    struct error error;
};

static json_t *describe_all(void *server)
{
    return status_describe(server, NULL);
}

bool reload_start_metrics(struct server *server, const struct config *config,
                          struct metrics **metrics, struct error *error)
{
    if (config->metrics.ss_family == AF_UNSPEC) {
        return true;
    }
    *metrics = metrics_create(&server->loop, (const struct sockaddr *)&config->metrics,
                              describe_all, server, error);
    return *metrics != NULL;
}

/* The old address goes first, since the new one may have the same port. */
static bool move_metrics(struct server *server, const struct config *config, struct error *error)
{
    if (!memcmp(&config->metrics, &server->config->metrics, sizeof config->metrics)) {
        return true;
    }
    metrics_destroy(server->metrics);
    server->metrics = NULL;
    if (reload_start_metrics(server, config, &server->metrics, error)) {
        return true;
    }
    struct error again;
    if (!reload_start_metrics(server, server->config, &server->metrics, &again)) {
        log_error("%s", again.message);
    }
    return false;
}

static bool texts_differ(const char *one, const char *other)
{
    return strcmp(one ? one : "", other ? other : "") != 0;
}

static bool amounts_differ(struct amount one, struct amount other)
{
    return one.bytes != other.bytes || one.share != other.share;
}

static bool gpus_differ(const struct config *one, const struct config *other)
{
    size_t bytes = one->gpus.count * sizeof *one->gpus.ordinals;
    return one->has_gpu_list != other->has_gpu_list || one->gpus.count != other->gpus.count ||
           (bytes && memcmp(one->gpus.ordinals, other->gpus.ordinals, bytes) != 0);
}

static void warn_of_what_waits(const struct config *old, const struct config *new)
{
    const struct {
        const char *key;
        bool differs;
    } settings[] = {
        {"socket", texts_differ(old->socket, new->socket)},
        {"memory.device", amounts_differ(old->device_memory, new->device_memory)},
        {"memory.host", amounts_differ(old->host_memory, new->host_memory)},
        {"gpus", gpus_differ(old, new)},
        {"threads", old->threads != new->threads},
        {"cache_dir", texts_differ(old->cache_dir, new->cache_dir)},
        {"cache_size", amounts_differ(old->cache_size, new->cache_size)},
    };
    for (size_t index = 0; index < COUNT_OF(settings); index++) {
        if (settings[index].differs) {
            log_warning("%s: a change of %s takes a restart", new->path, settings[index].key);
        }
    }
}

static void apply(struct server *server, struct config *config)
{
    for (size_t index = 0; index < config->warning_count; index++) {
        log_warning("%s", config->warnings[index]);
    }
    warn_of_what_waits(server->config, config);
    config_release(server->config);
    server->config = config_retain(config);
    users_apply_limits(server);
    preload_start(server);
    log_info("reloaded %s", config->path);
}

/* The old configuration stays until this has ended, so its path may be read here. */
static void read_file(struct task *task, unsigned thread)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, task);
    reload->config = config_load(reload->server->config->path, &reload->error);
}

static void file_read(struct task *task)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, task);
    struct server *server = reload->server;
    server->reload = NULL;
    if (!server->stopping) {
        if (reload->config && move_metrics(server, reload->config, &reload->error)) {
            apply(server, reload->config);
        } else {
            log_error("%s; the configuration stays as it was", reload->error.message);
        }
        manager_report_reloading(false);
    }
    if (reload->is_outdated && !server->stopping) {
        reload_start(server);
    }
    config_release(reload->config);
    free(reload);
}

void reload_start(struct server *server)
{
    struct error error;
    if (!server->config->path) {
        log_info("there is no configuration file to read again");
    } else if (server->reload) {
        server->reload->is_outdated = true;
    } else if ((server->reload = allocate(1, sizeof *server->reload, &error))) {
        server->reload->task = (struct task){.run = read_file, .done = file_read};
        server->reload->server = server;
        manager_report_reloading(true);
        pool_submit(server->cache.errands, &server->reload->task);
    } else {
        log_error("cannot reload: %s", error.message);
    }
}
