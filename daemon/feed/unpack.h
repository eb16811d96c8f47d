/*
 * A field that is compressed or in Fortran order cannot be read a row at a time, so it is unpacked
 * in one pass. If it fits, that goes straight into the caches. Otherwise it goes into a spool,
 * which from then on is read as a plain file would be. Nothing is served until the checksum has
 * passed.
 */
#pragma once

#include "daemon/core/progress.h"
#include "daemon/feed/intake.h"

/* Whether a chunk that no cache holds can be had only by unpacking. */
static inline bool unpack_is_needed(const struct column *column)
{
    return column->field->layout == LAYOUT_WHOLE && !column->spool;
}

/*
 * Sees to it that the column is on its way, and returns NULL; the cache wakes its watchers when
 * there is news. Or it returns why not, if a job has failed since `ticket` or never can succeed.
 * That error lasts until the next call. A job ends early if its dataset has no user left.
 */
const struct error *unpack_demand(struct intake *intake, struct column *column,
                                  struct device *device, uint64_t ticket);

/* False if the column is not being unpacked. */
bool unpack_progress(const struct column *column, struct progress *progress);
