/* Tries the sockets that a client would, in the same order. */
#include "daemon/cli/checkup.h"
#include "daemon/cli/probe.h"
#include "daemon/cli/report.h"
#include "proto/address.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUBJECT "socket"

static void describe_daemon(struct checkup *checkup, const char *path, const json_t *status)
{
    const char *version = report_text(status, "version");
    size_t gpus = json_array_size(json_object_get(json_object_get(status, "memory"), "devices"));
    checkup_report(checkup, FINDING_OK, SUBJECT,
                   "clients use %s, where process %lld answers; it has %zu GPU%s and reads with %s",
                   path, report_number(status, "pid"), gpus, gpus == 1 ? "" : "s",
                   report_text(status, "reads"));
    if (strcmp(version, GPUFEED_VERSION) != 0) {
        checkup_report(checkup, FINDING_NOTE, "version",
                       "the daemon is %s and this is %s; they work together, and an upgrade takes "
                       "effect when the daemon restarts",
                       version, GPUFEED_VERSION);
    }
}

/* Reports a daemon that answers, and nothing else. */
static bool answers(struct checkup *checkup, const char *path, struct error *error)
{
    json_t *status = probe_status(&(struct probe){.socket = path}, error);
    if (!status) {
        return false;
    }
    describe_daemon(checkup, path, status);
    json_decref(status);
    return true;
}

/* Zero if nothing is there. */
static mode_t type_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

static void explain(struct checkup *checkup, enum finding finding, const char *path,
                    const struct error *error, const char *way_to_start)
{
    mode_t type = type_of(path);
    if (type && type != S_IFSOCK) {
        checkup_report(checkup, finding, SUBJECT,
                       "%s is not a socket; remove it, or name another with " SOCKET_VARIABLE,
                       path);
    } else if (error->code == ERROR_CONNECTION) {
        checkup_report(checkup, finding, SUBJECT, "%s %s; %s", path,
                       type ? "was left by a daemon that is gone" : "is not there", way_to_start);
    } else if (error->code == ERROR_PERMISSION && access(path, W_OK) < 0) {
        checkup_report(checkup, finding, SUBJECT,
                       "%s is closed to this user; ask its owner for write access to it and a way "
                       "through its folders",
                       path);
    } else if (error->code == ERROR_INTERRUPTED) {
        checkup_report(checkup, finding, SUBJECT, "%s: %s; it is stopped or stuck, so restart it",
                       path, error->message);
    } else {
        checkup_report(checkup, finding, SUBJECT, "%s: %s", path, error->message);
    }
}

static void check_own(struct checkup *checkup)
{
    struct sockaddr_un address;
    struct error error;
    if (!address_of_user(&address, &error)) {
        checkup_report(checkup, FINDING_FAULT, SUBJECT, "%s", error.message);
        return;
    }
    const char *path = address.sun_path;
    if (answers(checkup, path, &error)) {
        return;
    }
    mode_t type = type_of(path);
    if (error.code == ERROR_CONNECTION && (!type || type == S_IFSOCK)) {
        checkup_report(checkup, FINDING_OK, SUBJECT,
                       "no daemon is running; the first client starts one at %s", path);
    } else {
        explain(checkup, FINDING_FAULT, path, &error, "");
    }
}

void checkup_socket(struct checkup *checkup, const char *socket)
{
    const char *named = socket ? socket : address_override();
    struct error error;
    if (answers(checkup, named ? named : SYSTEM_SOCKET, &error)) {
        return;
    }
    if (named) {
        explain(checkup, FINDING_FAULT, named, &error,
                "clients that name it try no other, so start `gpufeed serve` on it");
        return;
    }
    /* Clients pass over a system daemon that is absent or will not have them. */
    bool is_passed_over = error.code == ERROR_CONNECTION || error.code == ERROR_PERMISSION;
    if (error.code != ERROR_CONNECTION || type_of(SYSTEM_SOCKET)) {
        explain(checkup, is_passed_over ? FINDING_WARNING : FINDING_FAULT, SYSTEM_SOCKET, &error,
                "`systemctl restart gpufeed.socket` brings the system's daemon back");
    }
    if (is_passed_over) {
        check_own(checkup);
    }
}
