#include "base/log.h"
#include "daemon/cli/report.h"
#include "daemon/cli/source.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    OPTION,
    JSON,
};

static int show(const json_t *report, bool as_json)
{
    long long bad_count = report_number(report, "bad_count");
    if (!as_json) {
        size_t index = 0;
        const json_t *bad = NULL;
        json_array_foreach(json_object_get(report, "bad"), index, bad) {
            printf("sample %lld: %s\n", report_number(bad, "index"), report_text(bad, "error"));
        }
        if (bad_count) {
            printf("%lld bad sample%s\n", bad_count, bad_count == 1 ? "" : "s");
        }
        report_print_tiers(report);
    }
    return bad_count ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool ask(const gf_client *client, const struct invocation *invocation, char **json)
{
    struct source_arguments given;
    gf_dataset *dataset = NULL;
    bool answered = source_arguments_parse(&given, invocation) &&
                    succeeded(gf_dataset_open(client, given.source, &given.options, &dataset));
    if (answered && gf_dataset_describe(dataset)->warning) {
        log_warning("%s", gf_dataset_describe(dataset)->warning);
    }
    answered = answered && succeeded(gf_dataset_load(dataset, NULL, 0, given.device, json));
    gf_dataset_close(dataset);
    source_arguments_finalize(&given);
    return answered;
}

static int load(const struct invocation *invocation)
{
    const struct inquiry inquiry = {ask, show, .may_start_daemon = true};
    return inquiry_run(&inquiry, invocation, invocation->values[JSON]);
}

const struct command command_load = {
    .name = "load",
    .summary = "Fill the cache with a source now. List its bad samples, and fail if it has any.",
    .operands = "SOURCE...",
    .flags = {[OPTION] = OPTION_FLAG, [JSON] = {"json", NULL, "as JSON"}},
    .run = load,
};
