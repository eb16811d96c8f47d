/* How long published data with no name waits, after a restart, for a client to claim it. */
#pragma once

#include "daemon/server/server.h"

void claims_watch(struct server *server);
