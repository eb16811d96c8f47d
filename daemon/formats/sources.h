/* Scans all of a catalog's sources, several at once, and concatenates them. */
#pragma once

#include "daemon/formats/table.h"

/* Each must be of the format. Errors name the file. */
MUST_CHECK bool sources_scan(struct catalog *catalog, const struct format *format,
                             struct error *error);
