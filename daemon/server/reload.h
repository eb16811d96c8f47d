/* Reading the configuration again. Clients keep what they have, and a bad file changes nothing. */
#pragma once

#include "daemon/server/server.h"

void reload_start(struct server *server);

/* Leaves `*metrics` NULL if the configuration has none. */
MUST_CHECK bool reload_start_metrics(struct server *server, const struct config *config,
                                     struct metrics **metrics, struct error *error);
