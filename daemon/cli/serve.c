#include "base/log.h"
#include "daemon/cli/command.h"
#include "daemon/cli/detach.h"
#include "daemon/server/server.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    CONFIG,
    CHECK,
    DEVICE_MEMORY,
    HOST_MEMORY,
    CACHE_DIR,
    CACHE_SIZE,
    THREADS,
    IDLE_EXIT,
    DETACH,
    REVIVABLE,
};

enum {
    IDLE_SECONDS_MAX = 366 * 24 * 3600
};

/* Each of these leaves the configured value where its flag is not given. */
static bool parse_budget(const char *const values[], size_t flag, struct amount *budget,
                         struct error *error)
{
    return !values[flag] || amount_parse(values[flag], budget, error) ||
           fail_within(error, "--%s", command_serve.flags[flag].name);
}

static bool parse_count(const char *const values[], size_t flag, uint64_t most, uint64_t *count,
                        struct error *error)
{
    return !values[flag] || count_parse(values[flag], 1, most, count, error) ||
           fail_within(error, "--%s", command_serve.flags[flag].name);
}

/* The default folder may be unusable, as in a container, so long as nothing needs it. */
static bool parse_folder(const char *const values[], const struct config *config,
                         struct spool_folder *folder, struct error *error)
{
    struct amount budget = config->cache_size;
    if (!parse_budget(values, CACHE_SIZE, &budget, error)) {
        return false;
    }
    /* A check makes nothing, and may be run by another user than the daemon's. */
    if (!values[CHECK]) {
        spool_folder_open(folder, values[CACHE_DIR] ? values[CACHE_DIR] : config->cache_dir,
                          budget);
    }
    if (config->cache_dir && !values[CACHE_DIR] && folder->problem.code) {
        log_warning("%s", folder->problem.message);
    }
    return !values[CACHE_DIR] || !folder->problem.code ||
           fail(error, ERROR_INVALID, "%s", folder->problem.message);
}

static bool parse_socket(const char *given, const struct config *config,
                         struct sockaddr_un *address, struct error *error)
{
    const char *path = given ? given : config->socket;
    path = path ? path : address_override();
    return path ? address_from_path(address, path, error) : address_of_user(address, error);
}

static bool parse(const struct invocation *invocation, struct server_options *options,
                  struct error *error)
{
    const char *const *values = invocation->values;
    const struct config *config = options->config;
    struct devices_options *devices = &options->devices;
    *devices = (struct devices_options){
        .host_budget = config->host_memory,
        .gpu_budget = config->device_memory,
        .has_gpu_list = config->has_gpu_list,
        .gpus = config->gpus.ordinals,
        .gpu_count = config->gpus.count,
    };
    uint64_t threads = config->threads;
    bool parsed = parse_budget(values, DEVICE_MEMORY, &devices->gpu_budget, error) &&
                  parse_budget(values, HOST_MEMORY, &devices->host_budget, error) &&
                  parse_count(values, THREADS, THREADS_MAX, &threads, error) &&
                  parse_count(values, IDLE_EXIT, IDLE_SECONDS_MAX, &options->idle_seconds, error) &&
                  parse_folder(values, config, &options->cache_folder, error) &&
                  parse_socket(invocation->socket, config, &options->address, error);
    devices->threads = (unsigned)threads;
    options->is_revivable = values[REVIVABLE] != NULL;
    return parsed;
}

/* Each connection and each segment is a descriptor, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int report_failure(const struct error *error)
{
    log_error("%s", error->message);
    return error->code == ERROR_EXISTS ? EXIT_ALREADY_SERVED : EXIT_FAILURE;
}

static int run_server(const struct server_options *options, bool detaches)
{
    struct error error = {0};
    int parent = -1;
    if (detaches && !detach(options->address.sun_path, &parent, &error)) {
        return error.code ? report_failure(&error) : EXIT_SUCCESS;
    }

    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    struct server *server = server_create(options, &error);
    detach_report(parent, server ? NULL : &error);
    if (!server) {
        return report_failure(&error);
    }
    server_run(server);
    server_destroy(server);
    return EXIT_SUCCESS;
}

static void log_warnings(const struct server_options *options)
{
    for (size_t index = 0; index < options->config->warning_count; index++) {
        log_warning("%s", options->config->warnings[index]);
    }
    uint64_t budget = options->devices.host_budget.bytes;
    uint64_t memory = uv_get_total_memory();
    if (budget > memory) {
        log_warning("the host budget of %s is more than this machine's %s; lower it, or a large "
                    "dataset will get the daemon killed",
                    size_text(budget).text, size_text(memory).text);
    }
}

static int report_check(const struct config *config)
{
    if (!config->path) {
        log_error("there is nothing to check without --config FILE");
        return EXIT_USAGE;
    }
    printf("The configuration is valid: %zu dataset%s and %zu root%s.\n", config->dataset_count,
           config->dataset_count == 1 ? "" : "s", config->root_count,
           config->root_count == 1 ? "" : "s");
    return EXIT_SUCCESS;
}

static int serve(const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    struct error error;
    struct server_options options = {.config = config_load(values[CONFIG], &error)};
    int status = EXIT_USAGE;
    if (options.config && parse(invocation, &options, &error)) {
        log_warnings(&options);
        status =
            values[CHECK] ? report_check(options.config) : run_server(&options, values[DETACH]);
    } else {
        log_error("%s", error.message);
    }
    config_release(options.config);
    return status;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run the daemon.",
    .flags =
        {
            [CONFIG] = {"config", "FILE",
                        "settings, which flags override; other users are then served"},
            [CHECK] = {"check", NULL, "only check them"},
            [DEVICE_MEMORY] = {"device-memory", "SIZE",
                               "the budget on each GPU, like 512MiB, 8G or 25% (the default)"},
            [HOST_MEMORY] = {"host-memory", "SIZE",
                             "the budget in RAM (default: 25% of it, or of the cgroup's limit)"},
            [CACHE_DIR] = {"cache-dir", "PATH",
                           "where compressed data that does not fit is unpacked "
                           "(default: ~/.cache/gpufeed)"},
            [CACHE_SIZE] = {"cache-size", "SIZE", "its budget (default: 25% of its file system)"},
            [THREADS] = {"threads", "N", "worker threads (default: one for each core)"},
            [IDLE_EXIT] = {"idle-exit", "SECONDS", "leave after so long with no client"},
            [DETACH] = {"detach", NULL, "go into the background, and log beside the socket"},
            /* For one that a client starts: if it dies, clients may start another. */
            [REVIVABLE] = {.name = "revivable"},
        },
    .run = serve,
};
