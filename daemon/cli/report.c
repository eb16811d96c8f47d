#include "daemon/cli/report.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEAR_TO_END "\033[K"

static void draw_progress(void *context, const gf_progress *progress)
{
    fprintf(stderr, "\r%s" CLEAR_TO_END, progress ? progress->line : "");
}

bool succeeded(gf_status status)
{
    if (status != GF_OK) {
        log_error("%s", gf_error_message());
    }
    return status == GF_OK;
}

gf_client *command_connect(const char *socket, bool may_start)
{
    char *program = realpath("/proc/self/exe", NULL);
    const gf_client_options options = {
        GF_OPTIONS(gf_client_options),
        .socket = socket,
        .never_start = !may_start,
        .daemon_program = program,
        .progress = isatty(STDERR_FILENO) ? draw_progress : NULL,
    };
    gf_client *client = NULL;
    if (succeeded(gf_client_connect(&options, &client)) && gf_client_started_daemon(client)) {
        log_info("started a daemon at %s; it leaves after 10 minutes with no client",
                 gf_client_socket(client));
    }
    free(program);
    return client;
}

int inquiry_run(const struct inquiry *inquiry, const struct invocation *invocation, bool as_json)
{
    gf_client *client = command_connect(invocation->socket, inquiry->may_start_daemon);
    char *json = NULL;
    int status = EXIT_FAILURE;
    if (client && inquiry->ask(client, invocation, &json)) {
        json_error_t error;
        json_t *report = json_loads(json, 0, &error);
        if (!report) {
            log_error("cannot read the daemon's answer: %s", error.text);
        } else if (!as_json || puts(json) >= 0) {
            status = inquiry->show(report, as_json);
        }
        json_decref(report);
    }
    free(json);
    gf_client_close(client);
    return status;
}

long long report_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

struct size_text report_size(const json_t *object, const char *key)
{
    return size_text((uint64_t)report_number(object, key));
}

/* The daemon has made all strings printable. */
const char *report_text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && *value ? value : "(unnamed)";
}

void report_print_tiers(const json_t *object)
{
    static const char *const tiers[][2] = {
        {"device_bytes", "on the GPU"},
        {"host_bytes", "in host memory"},
        {"storage_bytes", "on storage"},
    };
    const char *separator = "";
    for (size_t index = 0; index < COUNT_OF(tiers); index++) {
        if (report_number(object, tiers[index][0])) {
            printf("%s%s %s", separator, report_size(object, tiers[index][0]).text,
                   tiers[index][1]);
            separator = ", ";
        }
    }
    puts(*separator ? "" : "nothing to cache");
}
