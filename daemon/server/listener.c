#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The lock file stays for good: unlinking it would let two daemons lock two different files. */
static bool take_lock(struct listener *listener, struct error *error)
{
    const char *socket_path = listener->address.sun_path;
    char path[sizeof listener->address.sun_path + sizeof ".lock"];
    snprintf(path, sizeof path, "%s.lock", socket_path);
    listener->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (listener->lock < 0) {
        return fail_system(error, errno, "cannot open %s", path);
    }
    if (flock(listener->lock, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (errno == EWOULDBLOCK) {
        return fail(error, ERROR_EXISTS, "a daemon already serves %s; `gpufeed stop` ends it",
                    socket_path);
    }
    return fail_system(error, errno, "cannot lock %s", path);
}

static bool remove_stale_socket(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0) {
        return true;
    }
    if (!S_ISSOCK(status.st_mode)) {
        return fail(error, ERROR_INVALID, "%s is in the way, and is not a socket", path);
    }
    return unlink(path) == 0 || fail_system(error, errno, "cannot remove %s", path);
}

bool listener_open(struct listener *listener, const struct sockaddr_un *address,
                   struct error *error)
{
    *listener = (struct listener){.address = *address, .lock = -1, .socket = -1};
    if (!take_lock(listener, error) || !remove_stale_socket(address->sun_path, error)) {
        return false;
    }
    /* The socket's file takes its mode from the descriptor. */
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->socket < 0 || fchmod(listener->socket, S_IRUSR | S_IWUSR) < 0 ||
        bind(listener->socket, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(listener->socket, SOMAXCONN) < 0) {
        return fail_system(error, errno, "cannot listen on %s", address->sun_path);
    }
    return true;
}

void listener_close(struct listener *listener)
{
    if (listener->socket >= 0) {
        unlink(listener->address.sun_path);
        close(listener->socket);
    }
    if (listener->lock >= 0) {
        close(listener->lock);
    }
    listener->socket = -1;
    listener->lock = -1;
}
