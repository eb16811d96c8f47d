/*
 * A file's array that is compressed or in Fortran order is unpacked in one pass when it is needed.
 * One among many cannot wait for that, so the scan puts its rows in the stash.
 */
#pragma once

#include "daemon/formats/source.h"

/* Makes the source's LAYOUT_WHOLE fields LAYOUT_ROWS. */
MUST_CHECK bool unwrap_fields(struct catalog *catalog, const struct source *source,
                              struct error *error);
