/*
 * A file's array that is compressed or in Fortran order is unpacked in one pass when it is needed.
 * One among many cannot wait for that, so the scan puts its rows in the stash.
 */
#pragma once

#include "daemon/formats/source.h"

/* Makes a LAYOUT_WHOLE field of the source LAYOUT_ROWS. */
MUST_CHECK bool unwrap_field(struct field *field, const struct source *source, struct error *error);
