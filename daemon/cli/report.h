/* What the commands that talk to a daemon share. */
#pragma once

#include "base/size.h"
#include "daemon/cli/command.h"

#include <gpufeed.h>
#include <jansson.h>

struct inquiry {
    /* Gets the daemon's answer as JSON. Returns false after logging why not. */
    bool (*ask)(const gf_client *client, const struct invocation *invocation, char **json);
    /* Prints it for people, unless `as_json`. Either way it returns the exit status. */
    int (*show)(const json_t *report, bool as_json);
    bool may_start_daemon;
};

int inquiry_run(const struct inquiry *inquiry, const struct invocation *invocation, bool as_json);

/* Logs why not, and returns NULL, if it cannot. */
gf_client *command_connect(const char *socket, bool may_start);

/* Logs the library's message if the call failed. */
bool succeeded(gf_status status);

long long report_number(const json_t *object, const char *key);
struct size_text report_size(const json_t *object, const char *key);
const char *report_text(const json_t *object, const char *key);

/* A line like "1.0 GiB on the GPU, 2.0 GiB in host memory, 3.0 GiB on storage", without zeros. */
void report_print_tiers(const json_t *object);
