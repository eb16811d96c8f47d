#include "base/log.h"
#include "daemon/cli/command.h"
#include "daemon/cli/detach.h"
#include "daemon/server/server.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    DEVICE_MEMORY,
    HOST_MEMORY,
    CACHE_DIR,
    CACHE_SIZE,
    THREADS,
    IDLE_EXIT,
    DETACH,
};

enum {
    THREADS_MAX = 1024,
    IDLE_SECONDS_MAX = 366 * 24 * 3600,
};

#define DEFAULT_BUDGET "25%"

static bool parse_budget(const char *const values[], size_t flag, struct amount *budget,
                         struct error *error)
{
    return amount_parse(values[flag] ? values[flag] : DEFAULT_BUDGET, budget, error) ||
           fail_within(error, "--%s", command_serve.flags[flag].name);
}

static bool parse_count(const char *const values[], size_t flag, uint64_t most, uint64_t *count,
                        struct error *error)
{
    const char *text = values[flag];
    if (!text) {
        return true;
    }
    *count = text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
    return (*count >= 1 && *count <= most) ||
           fail(error, ERROR_INVALID, "--%s: '%s' is not a whole number from 1 to %llu",
                command_serve.flags[flag].name, text, (unsigned long long)most);
}

/* The default folder may be unusable, as in a container, so long as nothing needs it. */
static bool parse_folder(const char *const values[], struct spool_folder *folder,
                         struct error *error)
{
    struct amount budget;
    if (!parse_budget(values, CACHE_SIZE, &budget, error)) {
        return false;
    }
    spool_folder_open(folder, values[CACHE_DIR], budget);
    return !values[CACHE_DIR] || !folder->problem.code ||
           fail(error, ERROR_INVALID, "%s", folder->problem.message);
}

static bool parse(const char *socket, const char *const values[], struct server_options *options,
                  struct error *error)
{
    uint64_t threads = 0;
    socket = socket ? socket : address_override();
    bool parsed = parse_budget(values, DEVICE_MEMORY, &options->devices.gpu_budget, error) &&
                  parse_budget(values, HOST_MEMORY, &options->devices.host_budget, error) &&
                  parse_count(values, THREADS, THREADS_MAX, &threads, error) &&
                  parse_count(values, IDLE_EXIT, IDLE_SECONDS_MAX, &options->idle_seconds, error) &&
                  parse_folder(values, &options->cache_folder, error) &&
                  (socket ? address_from_path(&options->address, socket, error)
                          : address_of_user(&options->address, error));
    options->devices.threads = (unsigned)threads;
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

static int serve(const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    struct error error = {0};
    struct server_options options = {0};
    if (!parse(invocation->socket, values, &options, &error)) {
        log_error("%s", error.message);
        return EXIT_USAGE;
    }
    int parent = -1;
    if (values[DETACH] && !detach(options.address.sun_path, &parent, &error)) {
        return error.code ? report_failure(&error) : EXIT_SUCCESS;
    }

    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    struct server *server = server_create(&options, &error);
    detach_report(parent, server ? NULL : &error);
    if (!server) {
        return report_failure(&error);
    }
    server_run(server);
    server_destroy(server);
    return EXIT_SUCCESS;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run the daemon.",
    .flags =
        {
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
        },
    .run = serve,
};
