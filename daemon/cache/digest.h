/* The digest of published data. It is taken piece by piece, in a window on either device. */
#pragma once

#include "daemon/cache/dataset.h"

/* The rows in all of a column's pieces but the last. Signatures depend on it. */
uint64_t digest_piece_rows(const struct column *column);

/* Room for any piece of the dataset. */
MUST_CHECK struct segment *digest_create_window(const struct dataset *dataset,
                                                struct device *device, struct error *error);

/* Queues the adding of a window's first bytes to a digest, which must stay until the wait. */
MUST_CHECK bool digest_piece(const struct segment *window, uint64_t bytes, uint64_t *digest,
                             struct error *error);

/* Whether the rows on a device, with the rest from the host, are still as they were published. */
MUST_CHECK bool digest_verify(const struct dataset *dataset, struct device *device,
                              struct error *error);
