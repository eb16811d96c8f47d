/* Where daemons listen. */
#pragma once

#include "base/error.h"

#include <sys/un.h>

#define SOCKET_VARIABLE "GPUFEED_SOCKET"
#define SYSTEM_SOCKET "/run/gpufeed/gpufeed.sock"

/* How `gpufeed serve` exits when another daemon has its socket. */
enum {
    EXIT_ALREADY_SERVED = 3
};

/* A relative path is made absolute, so that it still holds after a change of directory. */
MUST_CHECK bool address_from_path(struct sockaddr_un *address, const char *path,
                                  struct error *error);

/* The value of SOCKET_VARIABLE, or NULL if it is unset or empty. */
const char *address_override(void);

/*
 * The socket of this user's own daemon, in a folder that is made if need be and that nobody else
 * can write to. Under Slurm each job has its own, since the job's end kills its daemon.
 */
MUST_CHECK bool address_of_user(struct sockaddr_un *address, struct error *error);
