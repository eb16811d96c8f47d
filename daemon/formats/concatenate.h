/*
 * Makes one dataset of several files'. Each file's field becomes a part of the field of that name.
 * Types are promoted as NumPy does. Shapes must be equal, unless the format is loose or the files
 * are stacked: then they are widened, and a file that lacks the field gives samples that are bad in
 * it.
 */
#pragma once

#include "daemon/formats/table.h"

/* Moves what `scanned`, a catalog for each of the sources, has into the catalog. */
MUST_CHECK bool concatenate(struct catalog *catalog, const struct format *format,
                            struct catalog *const *scanned, struct error *error);
