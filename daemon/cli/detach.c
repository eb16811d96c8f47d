#include "daemon/cli/detach.h"

#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The daemon serves every trainer, so it must not be confined as the one that started it is. */
static void shed_inheritance(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    setsid();
    /* That service manager is the client's, and would take what the daemon says for its word. */
    unsetenv("NOTIFY_SOCKET");
}

static bool redirect(int descriptor, const char *path, int flags, struct error *error)
{
    int file = open(path, flags | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (file < 0) {
        return fail_system(error, errno, "cannot open %s", path);
    }
    dup2(file, descriptor);
    close(file);
    return true;
}

static bool settle_child(const char *socket_path, struct error *error)
{
    char log_path[PATH_MAX];
    snprintf(log_path, sizeof log_path, "%s.log", socket_path);
    shed_inheritance();
    if (!redirect(STDERR_FILENO, log_path, O_WRONLY | O_CREAT | O_APPEND, error)) {
        error_append(error, SOCKET_FOLDER_ADVICE);
        return false;
    }
    return (chdir("/") == 0 || fail_system(error, errno, "cannot change directory")) &&
           redirect(STDIN_FILENO, "/dev/null", O_RDONLY, error) &&
           redirect(STDOUT_FILENO, "/dev/null", O_WRONLY, error);
}

bool detach(const char *socket_path, int *parent, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return fail_system(error, errno, "cannot make a pipe");
    }
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        *parent = ends[1];
        if (!settle_child(socket_path, error)) {
            detach_report(*parent, error);
            _exit(EXIT_FAILURE);
        }
        return true;
    }

    int number = errno;
    close(ends[1]);
    if (child < 0) {
        error_set_system(error, number, "cannot fork");
    } else if (read(ends[0], error, sizeof *error) != sizeof *error) {
        error_set(error, ERROR_SYSTEM, "the daemon died as it started; see %s.log", socket_path);
    }
    close(ends[0]);
    return false;
}

void detach_report(int parent, const struct error *error)
{
    if (parent >= 0) {
        /* Under PIPE_BUF, so it arrives whole. If the parent is gone, there is nobody to tell. */
        const struct error success = {ERROR_NONE, ""};
        ssize_t written = write(parent, error ? error : &success, sizeof success);
        (void)written;
        close(parent);
    }
}
