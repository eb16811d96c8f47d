#include "daemon/cli/report.h"

#include <stdio.h>
#include <stdlib.h>

static int show(const json_t *report, bool as_json)
{
    bool is_in_use = json_is_true(json_object_get(report, "in_use"));
    printf("dropped %s%s\n", report_text(report, "name"),
           is_in_use ? "; its memory goes when its last client has closed it" : "");
    return EXIT_SUCCESS;
}

static bool ask(const gf_client *client, const struct invocation *invocation, char **json)
{
    return succeeded(gf_client_drop(client, invocation->operands[0], json));
}

static int drop(const struct invocation *invocation)
{
    return inquiry_run(&(struct inquiry){.ask = ask, .show = show}, invocation, false);
}

const struct command command_drop = {
    .name = "drop",
    .summary = "Forget a published name or a cached path, and free its memory.",
    .operands = "NAME",
    .run = drop,
};
