/* The daemon's socket. Only the holder of the lock beside it binds or unlinks it. */
#pragma once

#include "proto/address.h"

struct listener {
    struct sockaddr_un address;
    int lock;
    int socket;
};

/* ERROR_EXISTS if another daemon has the socket. One left by a daemon that died is taken over. */
MUST_CHECK bool listener_open(struct listener *listener, const struct sockaddr_un *address,
                              struct error *error);

/* May be repeated, and follows a failed listener_open too. */
void listener_close(struct listener *listener);
