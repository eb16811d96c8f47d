#include "proto/address.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

bool address_from_path(struct sockaddr_un *address, const char *path, struct error *error)
{
    char folder[PATH_MAX] = "";
    if (*path != '/' && !getcwd(folder, sizeof folder)) {
        return fail_system(error, errno, "cannot find the current directory");
    }
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s%s%s", folder,
                          *folder ? "/" : "", path);
    return (size_t)length < sizeof address->sun_path ||
           fail(error, ERROR_INVALID, "%s: a socket's full path has at most %zu bytes", path,
                sizeof address->sun_path - 1);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *address_override(void)
{
    return variable(SOCKET_VARIABLE);
}

static bool is_own_folder(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

bool address_of_user(struct sockaddr_un *address, struct error *error)
{
    /* su and Slurm both pass on a runtime folder that is another's or is not there. */
    char folder[PATH_MAX];
    const char *runtime = variable("XDG_RUNTIME_DIR");
    if (runtime && is_own_folder(runtime)) {
        snprintf(folder, sizeof folder, "%s/gpufeed", runtime);
    } else {
        snprintf(folder, sizeof folder, "/tmp/gpufeed-%u", geteuid());
    }
    if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST) {
        return fail_system(error, errno, "cannot make %s", folder);
    }
    if (!is_own_folder(folder)) {
        return fail(error, ERROR_PERMISSION,
                    "%s is not a folder of this user's alone; remove it, or set " SOCKET_VARIABLE,
                    folder);
    }

    char path[2 * PATH_MAX];
    const char *job = variable("SLURM_JOB_ID");
    snprintf(path, sizeof path, "%s/%s%s.sock", folder, job ? "job-" : "gpufeed", job ? job : "");
    return address_from_path(address, path, error);
}
