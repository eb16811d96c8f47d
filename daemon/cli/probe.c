#include "daemon/cli/probe.h"

#include <gpufeed.h>
#include <stdlib.h>
#include <uv.h>

struct wait {
    const struct probe *probe;
    uint64_t deadline;
};

static bool is_over(void *context)
{
    const struct wait *wait = context;
    const struct probe *probe = wait->probe;
    return uv_hrtime() > wait->deadline || (probe->gives_up && probe->gives_up(probe->context));
}

json_t *probe_status(const struct probe *probe, struct error *error)
{
    struct wait wait = {probe, uv_hrtime() + PROBE_SECONDS * UINT64_C(1000000000)};
    const gf_client_options options = {
        GF_OPTIONS(gf_client_options), .socket = probe->socket, .never_start = true,
        .interrupted = is_over,        .context = &wait,
    };
    gf_client *client = NULL;
    char *json = NULL;
    gf_status result = gf_client_connect(&options, &client);
    if (result == GF_OK) {
        result = gf_client_status(client, &json);
    }

    json_error_t problem;
    json_t *status = result == GF_OK ? json_loads(json, 0, &problem) : NULL;
    if (result == GF_ERROR_INTERRUPTED) {
        error_set(error, ERROR_INTERRUPTED, "the daemon has not answered in %d seconds",
                  PROBE_SECONDS);
    } else if (result != GF_OK) {
        error_set(error, (enum error_code)result, "%s", gf_error_message());
    } else if (!status) {
        error_set(error, ERROR_DATA, "cannot read the daemon's answer: %s", problem.text);
    }
    free(json);
    gf_client_close(client);
    return status;
}
