/*
 * Threads that run tasks off the loop and report back to it. A task that is submitted always
 * completes, and the loop stays alive until it has.
 */
#pragma once

#include "base/error.h"

#include <uv.h>

/* Embed one in whatever describes the work. It may be submitted again from its own `done`. */
struct task {
    /* On a thread of the pool. `thread` numbers it from 0, for state kept for each. */
    void (*run)(struct task *task, unsigned thread);
    /* Afterwards, on the loop. */
    void (*done)(struct task *task);
    struct task *prev;
    struct task *next;
};

struct pool;

/* `name`, of at most 15 characters, names the threads. */
MUST_CHECK struct pool *pool_create(uv_loop_t *loop, const char *name, unsigned threads,
                                    struct error *error);

/* The pool must be idle. The loop frees the last of it when it next runs. */
void pool_destroy(struct pool *pool);

unsigned pool_threads(const struct pool *pool);

/* Only the loop submits. */
void pool_submit(struct pool *pool, struct task *task);

/* For bulk work, which lets this many other tasks go first. */
enum {
    OVERTAKES_MAX = 8
};

void pool_submit_behind(struct pool *pool, struct task *task);
