/* A file being scanned. If it is gzipped, its head and its stream are what is inside. */
#pragma once

#include "daemon/formats/catalog.h"
#include "daemon/formats/stream.h"

struct source {
    struct catalog *listing; /* it has the files, the options and the watch; other scans share it */
    int descriptor;
    uint64_t size;        /* as it is stored */
    struct stream stream; /* `stream.file` is its number in the listing */
    bool is_lone;         /* then the watch follows its reading */

    /* The first bytes, which tell the format. Zeros follow those of a shorter file. */
    uint8_t head[560];
    size_t head_size;
};

/*
 * Opens a listed file, if it is still what was listed. The struct must then stay where it is.
 * Errors leave it to the caller to name the file.
 */
MUST_CHECK bool source_open(struct source *source, struct catalog *listing, size_t file,
                            struct error *error);
void source_close(struct source *source);

/* Reads the stream's next `*size` bytes, or lowers `*size` to what is left. It heeds the watch. */
MUST_CHECK bool source_read(struct source *source, void *target, size_t *size, struct error *error);

/* Moves the stream to a position. In a gzipped file that takes inflating all that lies before. */
MUST_CHECK bool source_seek(struct source *source, uint64_t position, struct error *error);

/*
 * Tells where `bytes` at a position of the stream can be read later. If the file is gzipped, that
 * is in the stash, and only then is their `data` needed.
 */
MUST_CHECK bool source_locate(const struct source *source, uint64_t position, const void *data,
                              uint64_t bytes, struct extent *extent, struct error *error);

/* Puts data in the stash. With NULL it only sets the room aside, for source_fill_stash. */
MUST_CHECK bool source_stash(const struct source *source, const void *data, uint64_t bytes,
                             struct extent *extent, struct error *error);
MUST_CHECK bool source_fill_stash(const struct source *source, uint64_t offset, const void *data,
                                  uint64_t bytes, struct error *error);

/* All of a small listed file, with a zero after it, to be freed. More than `limit` is an error. */
MUST_CHECK char *source_read_file(struct catalog *listing, size_t file, uint64_t limit,
                                  size_t *size, struct error *error);

/* Whether the head starts with `magic`, which holds no zero byte. */
bool source_begins(const struct source *source, const char *magic);

/*
 * A hash of a few pages, which tells most files of one size and shape apart. It leaves out the
 * beginning, where gzip has a name and a time. Loader states hold it, so it must never change.
 */
uint64_t source_fingerprint(const struct source *source);

/* Refuses all but a regular file: reading a pipe, or even opening it, can wait for ever. */
MUST_CHECK bool source_check_regular(const struct stat *status, struct error *error);
