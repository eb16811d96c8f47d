/* Fills the caches with the datasets that the configuration asks for, one after another. */
#pragma once

#include "daemon/server/server.h"

/* From the first again, if it is under way. What is cached already takes no time. */
void preload_start(struct server *server);

void preload_cancel(struct server *server);
