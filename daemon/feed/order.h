/*
 * The order of a loader's samples. A position in an epoch maps to a sample through a keyed
 * permutation, so there is no table, and a checkpoint is two numbers that any world size can use.
 * Ranks take contiguous slices of each global batch.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct position {
    uint64_t epoch;
    uint64_t samples; /* before it in the epoch, over all ranks */
};

/* The samples that a loader draws from: a list of rows, or else a range. */
struct population {
    uint64_t count;
    const uint64_t *rows;
    uint64_t first;
    int64_t step;
    /* The running sums of their weights, or NULL. Weighted samples are drawn with replacement. */
    const double *sums;
};

struct order {
    struct population population;
    uint64_t length;     /* of an epoch. One longer than the population goes through it again */
    uint64_t batch_size; /* for each rank */
    uint32_t rank;
    uint32_t world;
    uint64_t seed;
    bool shuffle;
    bool drop_last;
    bool pad_last;
};

/* The batches in a whole epoch, which is the same on every rank. */
uint64_t order_batches(const struct order *order);

/* A rank that ran out early would leave the others waiting in a collective, so ranks always do. */
static inline bool order_pads(const struct order *order)
{
    return order->pad_last || order->world > 1;
}

/* The position itself if a batch begins there, or else the start of the next epoch. */
struct position order_settle(const struct order *order, struct position position);

/* The rest take settled positions. */
struct position order_next(const struct order *order, struct position position);

uint64_t order_batch_rows(const struct order *order, struct position position);

/* Where in the epoch this rank's batch begins. It may be past the end, in padding. */
uint64_t order_batch_start(const struct order *order, struct position position);

/* Writes the batch's samples, and the same as indices, in which padding is -1. */
void order_draw(const struct order *order, struct position position, uint64_t *rows,
                int64_t *indices);

/* The sample that stands in at a place in an epoch, if it and `attempt` others before were bad. */
uint64_t order_stand_in(const struct order *order, uint64_t epoch, uint64_t place,
                        uint32_t attempt);
