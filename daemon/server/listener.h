/* The daemon's socket. Only the holder of the lock beside it binds or unlinks it. */
#pragma once

#include "proto/address.h"

/* For a file beside the socket that cannot be made. */
#define SOCKET_FOLDER_ADVICE "; give --socket a path in an existing folder of this user's"

struct listener {
    struct sockaddr_un address;
    int lock;
    int socket;
};

/* Takes over a socket that a service manager listens on, and will go on listening on. */
MUST_CHECK bool listener_inherit(struct listener *listener, int socket, struct error *error);

/* ERROR_EXISTS if another daemon has the socket. One left by a daemon that died is taken over. */
MUST_CHECK bool listener_open(struct listener *listener, const struct sockaddr_un *address,
                              bool is_for_all, struct error *error);

/* May be repeated, and follows a failed listener_open too. */
void listener_close(struct listener *listener);
