/*
 * The way from storage to a cache. Loads travel in waves: a reader thread reads a wave's bytes all
 * at once, a worker decodes them and copies them into a cache, and the loop records where they
 * went. The intake bounds how many waves are on their way, and so the memory that they take.
 */
#pragma once

#include "daemon/cache/cache.h"
#include "daemon/io/reader.h"

enum {
    WAVE_LOADS_MAX = READS_MAX
};

struct load {
    struct column *column;
    uint64_t first_row;
    uint64_t rows;
    bool keeps;     /* it is a whole chunk, marked as loading, that is to go into a cache */
    bool is_apart;  /* from its neighbours, which may be what failed */
    bool is_window; /* its rows are one sample; or if it keeps, some of the rows of one */
    size_t sample;  /* for whoever asked */

    /* If it keeps, the places that it tries in turn: the wave's device, the host and a spool. */
    bool tries_device;
    bool compresses; /* for the device */
    bool tries_host;
    const struct spool *tries_spool;

    /* If a cache has the rows already, they are copied from there. */
    struct device *holder;
    const uint8_t *held;
    uint64_t held_bytes;
    struct segment *held_within; /* on the host, if a GPU can take them from there as they are */
    const struct spool *spool;   /* or else from here, if there is one */

    /* The outcome: an error, a placement, a place in the spool, or else the rows in the buffer. */
    bool is_spooled;
    const struct error *error;
    struct placement placement;
    struct payload payload;
    uint64_t bytes_read;
    const uint8_t *indexed; /* by a GPU; it stands for the buffer's data while the lane is held */
};

struct wave {
    struct device *device; /* whose cache is tried first */
    bool is_urgent;
    void (*done)(struct wave *wave);
    void *context;

    struct load loads[WAVE_LOADS_MAX];
    size_t load_count;
    uint64_t bytes; /* about what its loads take in memory */

    /* By uv_hrtime. Each stage's time includes its queue, which is where a bottleneck shows. */
    uint64_t admitted_at;
    uint64_t read_at;

    struct intake *intake;
    struct task task;
    struct wave *prev;
    struct wave *next;
};

struct intake {
    uv_loop_t *loop;
    struct cache *cache;
    struct reader *reader;
    struct pool *unpackers;
    struct device *host;

    struct wave *waiting;
    size_t waves_under_way;
    uint64_t bytes_under_way;
    uint64_t waves_submitted;
};

/* The waves that keep every thread busy. */
size_t intake_width(const struct intake *intake);

void intake_submit(struct intake *intake, struct wave *wave);

/* Frees the wave with its loads' buffers and errors. */
void wave_destroy(struct wave *wave);
