/* A file being scanned. If it is gzipped, its head and its stream are what is inside. */
#pragma once

#include "daemon/formats/guard.h"
#include "daemon/formats/stream.h"

#include <sys/stat.h>

struct source {
    int descriptor;
    struct stat status;
    struct stream stream;

    /* The first bytes, which tell the format. Zeros follow those of a shorter file. */
    uint8_t head[32];
    size_t head_size;
};

/* Errors leave it to the caller to name the file. */
MUST_CHECK bool source_open(struct source *source, const char *path, struct guard *guard,
                            struct error *error);
void source_close(struct source *source);

/* Whether the head starts with `magic`, which holds no zero byte. */
bool source_begins(const struct source *source, const char *magic);

/*
 * A hash of a few pages, which tells most files of one size and shape apart. It leaves out the
 * beginning, where gzip has a name and a time. Loader states hold it, so it must never change.
 */
uint64_t source_fingerprint(const struct source *source);

/* Refuses all but a regular file: reading a pipe, or even opening it, can wait for ever. */
MUST_CHECK bool source_check_regular(const struct stat *status, struct error *error);
