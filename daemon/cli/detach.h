/* Going into the background, for a daemon that a client starts. */
#pragma once

#include "base/error.h"

/*
 * Forks. The child, in a session of its own and with its log beside the socket, gets true and must
 * call detach_report. The parent waits for that and gets false, with ERROR_NONE if all went well.
 */
MUST_CHECK bool detach(const char *socket_path, int *parent, struct error *error);

/* Lets the parent go. `error` is NULL for success. Does nothing if `parent` is -1. */
void detach_report(int parent, const struct error *error);
