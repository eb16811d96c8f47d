/*
 * Reads from files, many at once. Each of the reader's threads has an io_uring of its own, because
 * a ring completes cached reads inside the submitting call. Where rings are refused, as under
 * Docker's default profile, the threads use pread.
 */
#pragma once

#include "daemon/core/pool.h"

#include <stdint.h>

enum {
    /* Few cores still need reads in flight. Many are needed to copy from the page cache. */
    READER_THREADS_MIN = 8,
    READER_THREADS_MAX = 16,
    READS_MAX = 32, /* in one call, which also bounds a thread's open files */
};

struct read {
    const char *path;
    uint64_t offset;
    uint64_t bytes;
    uint8_t *target;

    /* The file as it was catalogued. If it is not so now, the read fails. */
    uint64_t file_size;
    uint64_t file_stamp;
    bool stamp_has_inode;

    bool is_for_cache; /* so the page cache need not keep it too; see direct.h */
    int spool;         /* without a path, the descriptor of a file of the daemon's own */
    int result;        /* 0, an errno value, or READ_CHANGED */
};

enum {
    READ_CHANGED = -1
};

struct reader;

MUST_CHECK struct reader *reader_create(uv_loop_t *loop, unsigned cores, struct error *error);
void reader_destroy(struct reader *reader);

unsigned reader_threads(const struct reader *reader);

/* "io_uring" or "pread". */
const char *reader_method(const struct reader *reader);

/* Runs a task on one of the reader's threads, where it may call reader_read. */
void reader_submit(struct reader *reader, struct task *task);

/* Returns when every read has its result. Neighbours with the same `path` pointer open it once. */
void reader_read(struct reader *reader, unsigned thread, struct read *reads, size_t count);

/* The same with pread, on any thread that may block. */
void read_blocking(struct read *reads, size_t count);

/* True if the read succeeded. The message does not name the file. */
MUST_CHECK bool read_check(const struct read *read, struct error *error);
