#include "client/spawn.h"

#include "base/memory.h"
#include "proto/address.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define IDLE_SECONDS "600"

/* The daemon serves trainers on every GPU, not only on those that this one was given. */
static char **daemon_environment(struct error *error)
{
    static const char hidden[] = "CUDA_VISIBLE_DEVICES=";
    size_t count = 0;
    while (environ && environ[count]) {
        count++;
    }
    char **environment = allocate(count + 1, sizeof *environment, error);
    for (size_t index = 0, kept = 0; environment && index < count; index++) {
        if (strncmp(environ[index], hidden, strlen(hidden)) != 0) {
            environment[kept++] = environ[index];
        }
    }
    return environment;
}

/* Returns an errno value. The program gets no descriptor but `output`, and default signals. */
static int spawn(pid_t *child, char *const arguments[], char *const environment[], int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int result = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) ||
                         posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
                         posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                                          O_RDONLY, 0) ||
                         posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)
                     ? ENOMEM
                     : 0;

    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    if (!result) {
        result = posix_spawnp(child, arguments[0], &actions, &attributes, arguments, environment);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

/* The process that was spawned says nothing if all is well, and exits once the daemon listens. */
static bool await(pid_t child, int output, struct error *error)
{
    char said[ERROR_MESSAGE_SIZE];
    size_t length = 0;
    ssize_t count = 0;
    do {
        count = TEMP_FAILURE_RETRY(read(output, said + length, sizeof said - 1 - length));
        length += count > 0 ? (size_t)count : 0;
    } while (count > 0);
    said[length] = '\0';
    said[strcspn(said, "\n")] = '\0';

    /* A program that ignores SIGCHLD gets no status, and then connecting will tell. */
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    bool is_served = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_ALREADY_SERVED;
    return status == 0 || fail(error, is_served ? ERROR_EXISTS : ERROR_CONNECTION,
                               "no daemon answers, and starting one failed: %s", said);
}

bool spawn_daemon(const char *program, const char *socket_path, struct error *error)
{
    char *const arguments[] = {
        (char *)program, "serve",    "--detach",          "--revivable", "--idle-exit",
        IDLE_SECONDS,    "--socket", (char *)socket_path, NULL,
    };
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return fail_system(error, errno, "cannot make a pipe");
    }
    pid_t child = 0;
    char **environment = daemon_environment(error);
    int result = environment ? spawn(&child, arguments, environment, ends[1]) : ENOMEM;
    free((void *)environment);
    close(ends[1]);

    bool started = !result && await(child, ends[0], error);
    close(ends[0]);
    if (result) {
        error_set_system(error, result, "no daemon answers, and %s cannot be run", program);
        error->code = ERROR_CONNECTION;
    }
    return started;
}
