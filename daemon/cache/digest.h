/* The digest of published data. It is taken piece by piece, in a window on either device. */
#pragma once

#include "daemon/cache/dataset.h"

/* The rows in the piece that starts at `first_row`. Signatures depend on it. */
uint64_t digest_piece_rows(const struct column *column, uint64_t first_row);

uint64_t digest_piece_bytes_max(const struct dataset *dataset);

/* With room for so many bytes of pieces. */
MUST_CHECK struct segment *digest_create_window(struct device *device, uint64_t bytes,
                                                struct error *error);

/* Queues the adding of a piece in the window to a digest, which must stay until the wait. */
MUST_CHECK bool digest_piece(const struct segment *window, const uint8_t *piece, uint64_t bytes,
                             uint64_t *digest, struct error *error);

/* Whether the rows on a device, with the rest from the host, are still as they were published. */
MUST_CHECK bool digest_verify(const struct dataset *dataset, struct device *device,
                              struct error *error);
