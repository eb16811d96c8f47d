#include "daemon/io/direct.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A thread makes one direct read at a time, so shorter ones gain more from a ring's queue. */
#define BYTES_MIN (256 * KIB)
#define BLOCK_BYTES (4 * KIB)

/* In huge pages, a disk takes each read as one piece. */
uint8_t *direct_create_landings(unsigned threads, struct error *error)
{
    const size_t bytes = round_up(threads * DIRECT_LANDING_BYTES, HUGE_PAGE_BYTES);
    uint8_t *landings = aligned_alloc(HUGE_PAGE_BYTES, bytes);
    if (!landings) {
        error_set(error, ERROR_MEMORY, "out of memory");
        return NULL;
    }
    (void)madvise(landings, bytes, MADV_HUGEPAGE);
    return landings;
}

/* Over a network, the kernel's reading ahead is worth more. */
static bool is_local(int file)
{
    struct statfs system;
    return fstatfs(file, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
}

/* Linux answers mincore only for files that the caller could write to. */
static bool is_in_page_cache(int file, uint64_t offset)
{
    uint8_t byte = 0;
    const struct iovec probe = {&byte, 1};
    /* A miss may start a read, which this keeps to one page. */
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    const bool is_there = preadv2(file, &probe, 1, (off_t)offset, RWF_NOWAIT) == 1;
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_NORMAL);
    return is_there;
}

uint64_t direct_read(int file, uint64_t offset, uint64_t bytes, uint8_t *target, uint8_t *landing)
{
    if (bytes < BYTES_MIN || !is_local(file) || is_in_page_cache(file, offset + bytes / 2) ||
        fcntl(file, F_SETFL, O_DIRECT) < 0) {
        return 0;
    }
    uint64_t done = 0;
    while (done < bytes) {
        const uint64_t skew = (offset + done) % BLOCK_BYTES;
        const uint64_t wanted = MIN(skew + bytes - done, DIRECT_LANDING_BYTES);
        const off_t start = (off_t)(offset + done - skew);
        if (pread(file, landing, round_up(wanted, BLOCK_BYTES), start) < (ssize_t)wanted) {
            break;
        }
        memcpy(target + done, landing + skew, wanted - skew);
        done += wanted - skew;
    }
    (void)fcntl(file, F_SETFL, 0);
    return done;
}
