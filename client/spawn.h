/* Starting a daemon for this user. */
#pragma once

#include "base/error.h"

/* Returns when it listens. ERROR_EXISTS if another daemon has the socket's lock. */
MUST_CHECK bool spawn_daemon(const char *program, const char *socket_path, struct error *error);
