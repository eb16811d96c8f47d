#include "daemon/cli/report.h"

#include <stdlib.h>

static int stop(const struct invocation *invocation)
{
    gf_client *client = command_connect(invocation->socket, false);
    bool stopped = client && succeeded(gf_client_stop_daemon(client));
    gf_client_close(client);
    return stopped ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_stop = {
    .name = "stop",
    .summary = "Stop the daemon. Batches that clients hold stay valid; published data is lost.",
    .run = stop,
};
