#include "tests/failing/countdown.h"

#include <errno.h>
#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each number has one writer, so the test needs no atomic operation but a store. */
struct countdown {
    _Atomic uint64_t calls;
    _Atomic uint64_t doomed; /* the test's: the value of `calls` at which one fails */
    _Atomic uint64_t failures;
};

static struct countdown *countdowns;

__attribute__((constructor)) static void map_countdowns(void)
{
    const char *path = getenv("GPUFEED_TEST_COUNTDOWN");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    countdowns = mmap(NULL, CALL_KIND_COUNT * sizeof *countdowns, PROT_READ | PROT_WRITE,
                      MAP_SHARED, file, 0);
    if (countdowns == MAP_FAILED) {
        perror("GPUFEED_TEST_COUNTDOWN");
        _exit(EXIT_FAILURE);
    }
    close(file);
}

bool call_fails(enum call_kind kind, const char *function)
{
    if (!countdowns || ++countdowns[kind].calls != countdowns[kind].doomed) {
        return false;
    }
    fprintf(stderr, "made to fail: %s\n", function);
    __sanitizer_print_stack_trace();
    countdowns[kind].failures++;
    errno = kind == CALL_ALLOCATION ? ENOMEM : EIO;
    return true;
}
