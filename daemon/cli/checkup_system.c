/* What a daemon that was started from here would inherit. */
#include "base/size.h"
#include "daemon/cli/checkup.h"
#include "daemon/io/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <liburing.h>
#include <string.h>
#include <sys/resource.h>

enum {
    /* The readers' threads alone may have this many open. */
    OPEN_FILES_MIN = READER_THREADS_MAX * READS_MAX,
    OPEN_FILES_ADVISED = 4096,
};

static struct rlimit limit_of(unsigned resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    return limit;
}

/* As many as a daemon may make, at once. Returns an errno value. */
static int try_rings(void)
{
    struct io_uring rings[READER_THREADS_MAX];
    size_t count = 0;
    int result = 0;
    while (count < READER_THREADS_MAX && !result) {
        result = io_uring_queue_init(READS_MAX, &rings[count], 0);
        count += !result;
    }
    while (count) {
        io_uring_queue_exit(&rings[--count]);
    }
    return -result;
}

/* Only the rings count as locked memory, and on some kernels. What CUDA pins does not. */
static void check_rings(struct checkup *checkup)
{
    int number = try_rings();
    rlim_t locked = limit_of(RLIMIT_MEMLOCK).rlim_cur;
    if (number == ENOMEM && locked != RLIM_INFINITY) {
        checkup_report(checkup, FINDING_WARNING, "locked memory",
                       "%s is too little for io_uring, so files are read with pread; raise it with "
                       "`ulimit -l`, or LimitMEMLOCK= in a unit",
                       size_text(locked).text);
        return;
    }
    if (number) {
        checkup_report(checkup, FINDING_WARNING, "io_uring",
                       "it is refused (%s), so files are read with pread; allow it in the "
                       "container's seccomp profile, or with `sysctl kernel.io_uring_disabled=0`",
                       strerror(number));
    } else {
        checkup_report(checkup, FINDING_OK, "io_uring", "it works");
    }
    checkup_report(checkup, FINDING_OK, "locked memory", "%s",
                   locked == RLIM_INFINITY ? "unlimited" : size_text(locked).text);
}

/* The daemon raises its soft limit by itself. */
static void check_open_files(struct checkup *checkup)
{
    uint64_t most = limit_of(RLIMIT_NOFILE).rlim_max;
    if (most >= OPEN_FILES_ADVISED) {
        checkup_report(checkup, FINDING_OK, "open files", "up to %" PRIu64, most);
        return;
    }
    checkup_report(checkup, most < OPEN_FILES_MIN ? FINDING_FAULT : FINDING_WARNING, "open files",
                   "the hard limit is %" PRIu64 ", and each read, connection and segment takes "
                   "one; raise it to %d or more in /etc/security/limits.conf, or with LimitNOFILE= "
                   "in a unit",
                   most, OPEN_FILES_ADVISED);
}

/* These are seldom set, and go unmentioned otherwise. */
static void check_unlimited(struct checkup *checkup, unsigned resource, const char *subject,
                            const char *consequence, char flag)
{
    rlim_t most = limit_of(resource).rlim_cur;
    if (most != RLIM_INFINITY) {
        checkup_report(checkup, FINDING_WARNING, subject,
                       "it is limited to %s, and %s; lift that with `ulimit -%c unlimited`",
                       size_text(most).text, consequence, flag);
    }
}

void checkup_system(struct checkup *checkup)
{
    check_rings(checkup);
    check_open_files(checkup);
    check_unlimited(checkup, RLIMIT_AS, "address space",
                    "CUDA and the caches reserve far more than they use", 'v');
    check_unlimited(checkup, RLIMIT_FSIZE, "file size", "shared memory counts as files", 'f');
}
