#include "daemon/formats/hdf5/child.h"

#include "daemon/formats/hdf5/report.h"
#include "daemon/formats/hdf5/scanner/main.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * How long the scanner may be silent. A loop shows in processor time, which slow storage and a busy
 * machine do not use up, so that limit can be short.
 */
enum {
    BUSY_SECONDS_MIN = 2,
    BUSY_SECONDS_MAX = 120,
    WORK_BYTES_A_SECOND = 4 << 20,
    SILENT_SECONDS_MAX = 900,
    POLL_MILLISECONDS = 50,
};

/* The rest of the environment stays behind, since libhdf5 takes orders from it. */
static char *library_path(void)
{
    char **entry = environ;
    while (*entry && strncmp(*entry, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) != 0) {
        entry++;
    }
    return *entry;
}

/* Returns an errno value. libuv waits only for children of its own, so it leaves this one alone. */
static int spawn(pid_t *process, int file, int pipe)
{
    posix_spawn_file_actions_t actions;
    int number = posix_spawn_file_actions_init(&actions);
    if (number) {
        return number;
    }
    if (posix_spawn_file_actions_adddup2(&actions, file, SCANNER_FILE) ||
        posix_spawn_file_actions_adddup2(&actions, pipe, SCANNER_PIPE) ||
        posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO)) {
        number = ENOMEM;
    } else {
        char *arguments[] = {"gpufeed", HDF5_SCANNER_ARGUMENT, NULL};
        char *environment[] = {library_path(), NULL};
        number = posix_spawn(process, "/proc/self/exe", &actions, NULL, arguments, environment);
    }
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

bool hdf5_child_start(struct hdf5_child *child, const struct source *source, struct error *error)
{
    /* Were it ignored, as a parent may leave it, the child's number could pass to another. */
    signal(SIGCHLD, SIG_DFL);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return fail_system(error, errno, "cannot make a pipe");
    }
    *child = (struct hdf5_child){
        .pipe = ends[0],
        .listing = source->listing,
        .work_bytes = source->size,
    };
    int number = spawn(&child->process, source->descriptor, ends[1]);
    close(ends[1]);
    if (number) {
        close(ends[0]);
        return fail_system(error, number, "cannot start the process that reads HDF5");
    }
    number = clock_getcpuclockid(child->process, &child->clock);
    if (number) {
        hdf5_child_end(child, error);
        return fail_system(error, number, "cannot watch the process that reads HDF5");
    }
    return true;
}

static double seconds_on(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool await(const struct hdf5_child *child, struct error *error)
{
    const uint64_t busy_seconds =
        MIN(BUSY_SECONDS_MIN + child->work_bytes / WORK_BYTES_A_SECOND, BUSY_SECONDS_MAX);
    const double busy_until = seconds_on(child->clock) + (double)busy_seconds;
    const double silent_until = seconds_on(CLOCK_MONOTONIC) + SILENT_SECONDS_MAX;
    while (catalog_check_wanted(child->listing, error)) {
        struct pollfd pipe = {.fd = child->pipe, .events = POLLIN};
        if (poll(&pipe, 1, POLL_MILLISECONDS) > 0) {
            return true;
        }
        if (seconds_on(child->clock) > busy_until) {
            return fail(error, ERROR_DATA,
                        "it is damaged: libhdf5 got nowhere with it in %d s; replace the file",
                        (int)busy_seconds);
        }
        if (seconds_on(CLOCK_MONOTONIC) > silent_until) {
            return fail(error, ERROR_SYSTEM, "libhdf5 has waited %d s for it; check its storage",
                        SILENT_SECONDS_MAX);
        }
    }
    return false;
}

static bool read_pipe(struct hdf5_child *child, void *target, uint64_t bytes, struct error *error)
{
    for (uint64_t done = 0; done < bytes;) {
        if (!await(child, error)) {
            return false;
        }
        const ssize_t count = read(child->pipe, (char *)target + done, bytes - done);
        if (count < 0) {
            return fail_system(error, errno, "cannot hear the process that reads HDF5");
        }
        child->has_hung_up = count == 0;
        if (child->has_hung_up && !child->has_spoken) {
            return fail(error, ERROR_SYSTEM,
                        "the process that reads HDF5 did not start; restart the daemon");
        }
        if (child->has_hung_up) {
            return fail(error, ERROR_DATA,
                        "it is damaged: libhdf5 crashed on it; replace the file");
        }
        child->has_spoken = true;
        done += (uint64_t)count;
    }
    return true;
}

void hdf5_report_nonsense(struct error *error)
{
    error_set(error, ERROR_DATA, "it is damaged: its description makes no sense; replace the file");
}

static bool begin_frame(struct hdf5_child *child, struct error *error)
{
    struct hdf5_frame frame;
    if (!read_pipe(child, &frame, sizeof frame, error)) {
        return false;
    }
    if (!frame.failure) {
        child->frame_left = frame.bytes;
        return frame.bytes > 0 || fail_nonsense(error);
    }
    char message[ERROR_MESSAGE_SIZE] = "";
    if (frame.bytes >= sizeof message) {
        return fail_nonsense(error);
    }
    return read_pipe(child, message, frame.bytes, error) &&
           fail(error, frame.failure == ERROR_SYSTEM ? ERROR_SYSTEM : ERROR_DATA, "%s", message);
}

bool hdf5_child_read(struct hdf5_child *child, void *target, uint64_t bytes, struct error *error)
{
    for (uint64_t done = 0; done < bytes;) {
        if (!child->frame_left && !begin_frame(child, error)) {
            return false;
        }
        const uint64_t step = MIN(bytes - done, child->frame_left);
        if (!read_pipe(child, (char *)target + done, step, error)) {
            return false;
        }
        child->frame_left -= step;
        done += step;
    }
    return true;
}

void hdf5_child_end(struct hdf5_child *child, struct error *error)
{
    /* A process that is already dying keeps the status that it has. */
    kill(child->process, SIGKILL);
    close(child->pipe);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child->process, &status, 0));

    /* A service's stop, or the kernel's want of memory, is not the file's fault. */
    const int cause = child->has_hung_up && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (cause == SIGKILL || cause == SIGTERM || cause == SIGINT || cause == SIGHUP) {
        error_set(error, ERROR_SYSTEM, "the process that read it was ended by SIG%s; open it again",
                  sigabbrev_np(cause));
    }
}
