/*
 * For each sample of a mask, some places in its foreground, which is where it is above zero. They
 * are found once for a loader, so that a crop toward them reads nothing but itself.
 */
#pragma once

#include "daemon/feed/fetch.h"
#include "daemon/feed/round.h"

struct landmarks;

MUST_CHECK struct landmarks *landmarks_create(const struct column *mask, uint64_t rows,
                                              struct ledger *ledger, struct error *error);
void landmarks_destroy(struct landmarks *landmarks);

/* Reads all of the sample, unless that has been done. Any thread that has a lane. */
MUST_CHECK bool landmarks_find(struct landmarks *landmarks, struct device *device,
                               struct lane *lane, uint64_t row, const struct sample *sample,
                               struct error *error);

/* One of those that were found, at random. */
struct landmark landmarks_pick(const struct landmarks *landmarks, uint64_t row,
                               const struct sample *sample, uint64_t sample_key);
