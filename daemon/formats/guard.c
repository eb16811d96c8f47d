#include "daemon/formats/guard.h"

#include "daemon/formats/pairs.h"
#include "daemon/formats/permission.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum verdict {
    VERDICT_REFUSED,
    VERDICT_IF_READABLE,
    VERDICT_ADMITTED,
};

void guard_finalize(struct guard *guard)
{
    if (guard->folder >= 0) {
        close(guard->folder);
    }
    guard->folder = -1;
}

static bool is_within(const char *path, const char *top)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    return !strncmp(path, top, length) && (path[length] == '/' || !path[length]);
}

static enum verdict judge_place(const struct guard *guard, const char *path)
{
    enum verdict verdict = VERDICT_REFUSED;
    for (size_t index = 0; index < guard->root_count; index++) {
        verdict = is_within(path, guard->roots[index]) ? VERDICT_IF_READABLE : verdict;
    }
    for (size_t index = 0; index < guard->precinct_count; index++) {
        const struct precinct *precinct = &guard->precincts[index];
        if (is_within(path, precinct->path) || pair_matches(precinct->path, path)) {
            if (!precinct->admits) {
                return VERDICT_REFUSED;
            }
            verdict = precinct->only_restricts ? verdict : VERDICT_ADMITTED;
        }
    }
    return verdict;
}

/* From "/" and past no link, as the user's own process would have to. It cuts `path` up. */
static bool walk_to(struct guard *guard, char *path)
{
    if (guard->folder >= 0 && !strcmp(path, guard->folder_path)) {
        return true;
    }
    guard_finalize(guard);
    snprintf(guard->folder_path, sizeof guard->folder_path, "%s", path);
    guard->is_folder_reachable = true;
    char *rest = NULL;
    for (const char *name = "/"; name; name = strtok_r(rest ? NULL : path, "/", &rest)) {
        int below = openat(guard->folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        guard_finalize(guard);
        guard->folder = below;
        if (below < 0) {
            return false;
        }
        guard->is_folder_reachable &= permission_grants(guard->identity, below, X_OK);
    }
    return true;
}

static bool admits(struct guard *guard, int descriptor)
{
    char path[PATH_MAX];
    ssize_t length = readlink(descriptor_path(descriptor).text, path, sizeof path);
    if (length <= 0 || length == sizeof path || *path != '/') {
        return false;
    }
    path[length] = '\0';
    enum verdict verdict = judge_place(guard, path);

    /* The kernel's word for where it is counts only if the same thing is found there. */
    char *name = strrchr(path, '/');
    *name++ = '\0';
    struct stat opened;
    struct stat found;
    if (verdict == VERDICT_REFUSED || !walk_to(guard, path) || fstat(descriptor, &opened) < 0 ||
        fstatat(guard->folder, name, &found, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ||
        found.st_dev != opened.st_dev || found.st_ino != opened.st_ino) {
        return false;
    }
    unsigned wanted = S_ISDIR(opened.st_mode) ? R_OK | X_OK : R_OK;
    return verdict == VERDICT_ADMITTED ||
           (guard->is_folder_reachable && permission_grants(guard->identity, descriptor, wanted));
}

bool guard_explain(int number, struct error *error)
{
    if (number == EACCES) {
        error_set_system(error, number, "cannot open it");
        error_append(error, "; the daemon runs as user %u, who must be able to read it", geteuid());
        return false;
    }
    if (number != EXDEV) {
        return fail_system(error, number, "cannot open it");
    }
    return fail(error, ERROR_PERMISSION,
                "this daemon opens only the datasets that are configured for you, and what you can "
                "read beneath its roots; for anything else, run `gpufeed serve --detach --socket "
                "~/gpufeed.sock` and set GPUFEED_SOCKET=~/gpufeed.sock");
}

bool guard_admit(struct guard *guard, int descriptor, struct error *error)
{
    return !guard || admits(guard, descriptor) || guard_explain(EXDEV, error);
}

bool guard_stat(struct guard *guard, int parent, const char *name, struct stat *status)
{
    if (!guard) {
        return fstatat(parent, name, status, 0) == 0;
    }
    int descriptor = openat(parent, name, O_PATH | O_CLOEXEC);
    if (descriptor < 0) {
        /* Even that a link leads nowhere would tell of a place that the user may not see. */
        errno = errno == EMFILE || errno == ENFILE || errno == ENOMEM ? errno : EXDEV;
        return false;
    }
    bool is_admitted = admits(guard, descriptor) && fstat(descriptor, status) == 0;
    close(descriptor);
    errno = EXDEV;
    return is_admitted;
}

bool guard_look(struct guard *guard, const char *path, struct error *error)
{
    struct stat status;
    if (!guard || guard_stat(guard, AT_FDCWD, path, &status)) {
        return true;
    }
    char known[PATH_MAX];
    if (errno != EXDEV || snprintf(known, sizeof known, "%s", path) >= (int)sizeof known) {
        return guard_explain(errno, error);
    }
    int cause = 0;
    while (*known && lstat(known, &status) < 0) {
        cause = errno;
        *strrchr(known, '/') = '\0';
    }
    bool may_tell = cause && guard_stat(guard, AT_FDCWD, known, &status);
    return guard_explain(may_tell ? cause : EXDEV, error);
}
