#include "daemon/io/reader.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/size.h"
#include "daemon/io/direct.h"
#include "daemon/io/stamp.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Linux transfers less than 2 GiB in one call. */
#define TRANSFER_MAX GIB

struct reader {
    struct pool *pool;
    uint8_t *landings;
    unsigned ring_count; /* all threads have a ring, or none has */
    struct io_uring rings[READER_THREADS_MAX];
};

/* A read in progress. */
struct transfer {
    struct read *read;
    int file;
    uint64_t done;
};

static void close_rings(struct reader *reader)
{
    while (reader->ring_count) {
        io_uring_queue_exit(&reader->rings[--reader->ring_count]);
    }
}

static void open_rings(struct reader *reader, unsigned count)
{
    for (; reader->ring_count < count; reader->ring_count++) {
        int result = io_uring_queue_init(READS_MAX, &reader->rings[reader->ring_count], 0);
        if (result < 0) {
            log_warning("io_uring is refused (%s), so files are read with pread",
                        strerror(-result));
            close_rings(reader);
            return;
        }
    }
}

struct reader *reader_create(uv_loop_t *loop, unsigned cores, struct error *error)
{
    struct reader *reader = allocate(1, sizeof *reader, error);
    if (!reader) {
        return NULL;
    }
    unsigned threads = (unsigned)clamp(cores, READER_THREADS_MIN, READER_THREADS_MAX);
    open_rings(reader, threads);
    reader->landings = direct_create_landings(threads, error);
    reader->pool = reader->landings ? pool_create(loop, "reader", threads, error) : NULL;
    if (!reader->pool) {
        reader_destroy(reader);
        return NULL;
    }
    return reader;
}

void reader_destroy(struct reader *reader)
{
    if (reader) {
        pool_destroy(reader->pool);
        close_rings(reader);
        free(reader->landings);
        free(reader);
    }
}

unsigned reader_threads(const struct reader *reader)
{
    return pool_threads(reader->pool);
}

const char *reader_method(const struct reader *reader)
{
    return reader->ring_count ? "io_uring" : "pread";
}

void reader_submit(struct reader *reader, struct task *task)
{
    pool_submit(reader->pool, task);
}

static int check_unchanged(int file, const struct read *read)
{
    struct stat status;
    if (fstat(file, &status) < 0) {
        return errno;
    }
    bool same = S_ISREG(status.st_mode) && (uint64_t)status.st_size == read->file_size &&
                stamp_of(&status, read->stamp_has_inode) == read->file_stamp;
    return same ? 0 : READ_CHANGED;
}

/* Opens without waiting, in case a pipe has taken the file's place. */
static int open_file(struct read *read)
{
    int file = open(read->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    read->result = file < 0 ? errno : check_unchanged(file, read);
    if (!read->result && fcntl(file, F_SETFL, 0) < 0) {
        read->result = errno;
    }
    return file;
}

static bool is_unfinished(const struct transfer *transfer)
{
    return !transfer->read->result && transfer->done < transfer->read->bytes;
}

static unsigned next_length(const struct transfer *transfer)
{
    return (unsigned)MIN(transfer->read->bytes - transfer->done, TRANSFER_MAX);
}

/* `outcome` is a count of bytes or a negated errno value. */
static void account(struct transfer *transfer, int64_t outcome)
{
    if (outcome > 0) {
        transfer->done += (uint64_t)outcome;
    } else if (outcome == 0) {
        transfer->read->result = READ_CHANGED;
    } else if (outcome != -EINTR && outcome != -EAGAIN) {
        transfer->read->result = (int)-outcome;
    }
}

static void transfer_with_pread(struct transfer *transfer)
{
    const struct read *read = transfer->read;
    while (is_unfinished(transfer)) {
        ssize_t outcome = pread(transfer->file, read->target + transfer->done,
                                next_length(transfer), (off_t)(read->offset + transfer->done));
        account(transfer, outcome < 0 ? -errno : outcome);
    }
}

/* Queues the rest of a transfer, and returns how many requests that made: one or none. */
static unsigned queue_rest(struct io_uring *ring, struct transfer *transfer)
{
    if (!is_unfinished(transfer)) {
        return 0;
    }
    const struct read *read = transfer->read;
    struct io_uring_sqe *request = io_uring_get_sqe(ring);
    io_uring_prep_read(request, transfer->file, read->target + transfer->done,
                       next_length(transfer), read->offset + transfer->done);
    io_uring_sqe_set_data(request, transfer);
    return 1;
}

static void transfer_with_ring(struct io_uring *ring, struct transfer *transfers, size_t count)
{
    unsigned in_flight = 0;
    for (size_t index = 0; index < count; index++) {
        in_flight += queue_rest(ring, &transfers[index]);
    }
    while (in_flight) {
        /*
         * This fails only for the moment, on a signal or for want of kernel memory. There is no
         * giving up in any case, while the kernel may still write to the targets.
         */
        io_uring_submit_and_wait(ring, 1);
        struct io_uring_cqe *completion = NULL;
        while (io_uring_peek_cqe(ring, &completion) == 0) {
            struct transfer *transfer = io_uring_cqe_get_data(completion);
            account(transfer, completion->res);
            io_uring_cqe_seen(ring, completion);
            in_flight--;
            in_flight += queue_rest(ring, transfer);
        }
    }
}

static bool shares_file(const struct read *reads, size_t index)
{
    return index && reads[index].path && reads[index].path == reads[index - 1].path;
}

static void read_all(struct io_uring *ring, uint8_t *landing, struct read *reads, size_t count)
{
    assert(count <= READS_MAX);
    struct transfer transfers[READS_MAX];
    for (size_t index = 0; index < count; index++) {
        struct read *read = &reads[index];
        transfers[index] = (struct transfer){.read = read, .file = read->spool};
        if (shares_file(reads, index)) {
            transfers[index].file = transfers[index - 1].file;
            read->result = read[-1].result;
        } else if (read->path) {
            transfers[index].file = open_file(read);
        } else {
            read->result = 0;
        }
        if (landing && read->is_for_cache && read->path && !read->result) {
            transfers[index].done = direct_read(transfers[index].file, read->offset, read->bytes,
                                                read->target, landing);
        }
    }

    if (ring) {
        transfer_with_ring(ring, transfers, count);
    } else {
        for (size_t index = 0; index < count; index++) {
            transfer_with_pread(&transfers[index]);
        }
    }

    /* A writer may have come while the bytes were on their way. */
    int verdict = 0;
    for (size_t index = 0; index < count; index++) {
        struct read *read = &reads[index];
        if (!read->path || transfers[index].file < 0) {
            continue;
        }
        if (!shares_file(reads, index)) {
            verdict = check_unchanged(transfers[index].file, read);
            close(transfers[index].file);
        }
        read->result = read->result ? read->result : verdict;
    }
}

void reader_read(struct reader *reader, unsigned thread, struct read *reads, size_t count)
{
    read_all(reader->ring_count ? &reader->rings[thread] : NULL,
             reader->landings + thread * DIRECT_LANDING_BYTES, reads, count);
}

void read_blocking(struct read *reads, size_t count)
{
    read_all(NULL, NULL, reads, count);
}

bool read_check(const struct read *read, struct error *error)
{
    if (read->result == READ_CHANGED) {
        return fail(error, ERROR_DATA,
                    "the file has changed since the dataset was opened; open the dataset again");
    }
    return !read->result || fail_system(error, read->result, "cannot read the file");
}
