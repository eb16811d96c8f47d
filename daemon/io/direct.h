/*
 * Reads that pass the page cache by, for bytes that the daemon is about to cache itself. A second
 * copy there would serve nobody, and finding pages for it takes longer than a fast disk does.
 */
#pragma once

#include "base/error.h"
#include "base/size.h"

#define DIRECT_LANDING_BYTES (512 * KIB)

/* A landing for each thread, end to end, to be given to free(). Only those in use take memory. */
MUST_CHECK uint8_t *direct_create_landings(unsigned threads, struct error *error);

/*
 * Returns how many of the first bytes it has read. The rest, and any error, are for an ordinary
 * read: that is all of them if they are few or in the page cache, or if the disk is not local.
 */
uint64_t direct_read(int file, uint64_t offset, uint64_t bytes, uint8_t *target, uint8_t *landing);
