#include "base/log.h"
#include "daemon/cli/command.h"

#include <stdlib.h>

static int stop(const char *socket, const char *const values[FLAGS_MAX])
{
    gf_client *client = command_connect(socket);
    if (!client) {
        return EXIT_FAILURE;
    }
    gf_status status = gf_client_stop_daemon(client);
    if (status != GF_OK) {
        log_error("%s", gf_error_message());
    }
    gf_client_close(client);
    return status == GF_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_stop = {
    .name = "stop",
    .summary = "Stop the daemon. Batches that clients hold stay valid; published data is lost.",
    .run = stop,
};
