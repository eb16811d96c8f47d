#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool check_place(const char *path, struct error *error)
{
    struct stat status;
    return lstat(path, &status) < 0 || S_ISSOCK(status.st_mode) ||
           fail(error, ERROR_INVALID,
                "%s is in the way, and is not a socket; give --socket a new file's path", path);
}

/* The lock file stays for good: unlinking it would let two daemons lock two different files. */
static bool take_lock(struct listener *listener, struct error *error)
{
    const char *socket_path = listener->address.sun_path;
    char path[sizeof listener->address.sun_path + sizeof ".lock"];
    snprintf(path, sizeof path, "%s.lock", socket_path);
    listener->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (listener->lock < 0) {
        error_set_system(error, errno, "cannot open %s", path);
        error_append(error, SOCKET_FOLDER_ADVICE);
        return false;
    }
    if (flock(listener->lock, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (errno == EWOULDBLOCK) {
        return fail(error, ERROR_EXISTS,
                    "a daemon already serves %s; use it, or end it with `gpufeed stop --socket %s`",
                    socket_path, socket_path);
    }
    return fail_system(error, errno, "cannot lock %s", path);
}

/* A service manager listens without the lock. */
static bool has_listener(const struct sockaddr_un *address)
{
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool answers = connect(probe, (const struct sockaddr *)address, sizeof *address) == 0;
    close(probe);
    return answers;
}

static bool remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    if (has_listener(address)) {
        return fail(
            error, ERROR_EXISTS,
            "a service manager listens on %s; `systemctl stop gpufeed.socket gpufeed` ends that",
            path);
    }
    return unlink(path) == 0 || errno == ENOENT ||
           fail_system(error, errno, "cannot remove %s", path);
}

bool listener_inherit(struct listener *listener, int socket, struct error *error)
{
    *listener = (struct listener){.lock = -1, .socket = socket};
    socklen_t size = sizeof listener->address - 1;
    return getsockname(socket, (struct sockaddr *)&listener->address, &size) == 0 ||
           fail_system(error, errno, "cannot use the service manager's socket");
}

bool listener_open(struct listener *listener, const struct sockaddr_un *address, bool is_for_all,
                   struct error *error)
{
    *listener = (struct listener){.address = *address, .lock = -1, .socket = -1};
    if (!check_place(address->sun_path, error) || !take_lock(listener, error) ||
        !remove_stale_socket(address, error)) {
        return false;
    }
    /* The socket's file takes its mode from the descriptor. */
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->socket < 0 || fchmod(listener->socket, S_IRUSR | S_IWUSR) < 0 ||
        bind(listener->socket, (const struct sockaddr *)address, sizeof *address) < 0 ||
        (is_for_all && chmod(address->sun_path, DEFFILEMODE) < 0) ||
        listen(listener->socket, SOMAXCONN) < 0) {
        return fail_system(error, errno, "cannot listen on %s", address->sun_path);
    }
    return true;
}

void listener_close(struct listener *listener)
{
    if (listener->socket >= 0 && listener->lock >= 0) {
        unlink(listener->address.sun_path);
    }
    if (listener->socket >= 0) {
        close(listener->socket);
    }
    if (listener->lock >= 0) {
        close(listener->lock);
    }
    listener->socket = -1;
    listener->lock = -1;
}
