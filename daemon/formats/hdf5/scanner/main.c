#include "daemon/formats/hdf5/scanner/main.h"

#include "daemon/formats/hdf5/scanner/scanner.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Beyond what it starts with, which under a sanitizer is terabytes. */
#define ADDRESS_BYTES_MAX (4 * GIB)

static uint64_t address_bytes_in_use(void)
{
    char pages[32];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(pages, sizeof pages, file)) {
        scanner_quit(ERROR_SYSTEM, "cannot read /proc/self/statm: %s", strerror(errno));
    }
    fclose(file);
    return strtoul(pages, NULL, 10) * (uint64_t)getpagesize();
}

static bool lower_limit(__rlimit_resource_t resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0) {
        return false;
    }
    limit.rlim_cur = MIN(limit.rlim_cur, most);
    limit.rlim_max = limit.rlim_cur;
    return setrlimit(resource, &limit) == 0;
}

/* With no descriptors to spare it can open nothing, whatever a file makes the library try. */
static void confine(void)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || prctl(PR_SET_NAME, "gpufeed-hdf5") != 0 ||
        !lower_limit(RLIMIT_AS, address_bytes_in_use() + ADDRESS_BYTES_MAX) ||
        !lower_limit(RLIMIT_NOFILE, 0) || prctl(PR_SET_DUMPABLE, 0) != 0) {
        scanner_quit(ERROR_SYSTEM, "cannot confine the process that reads HDF5: %s",
                     strerror(errno));
    }
}

/* The library's error numbers do not tell these cases apart. */
_Noreturn static void explain_refusal(const char *cause)
{
    if (strstr(cause, "already open for write")) {
        scanner_quit(ERROR_DATA, "a program has it open for writing, or died before closing it; "
                                 "close it there, or run `h5clear -s` on it");
    }
    if (strstr(cause, "truncated file")) {
        scanner_quit(ERROR_DATA, "it is cut off after %s; copy it again",
                     size_text(scanner_file_size()).text);
    }
    scanner_quit(ERROR_DATA, "it " UNREADABLE, cause);
}

void hdf5_scanner_main(void)
{
    confine();
    /* This ends the process if the daemon died too early for the kernel to signal it. */
    scanner_send_number(RECORD_NOTHING);

    checked(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    checked(H5PLset_loading_state(0));
    const hid_t file = scanner_open();
    if (file < 0) {
        explain_refusal(scanner_cause());
    }
    scanner_walk(file);
    scanner_send_number(RECORD_END);
    _exit(EXIT_SUCCESS);
}
