/* Files that come in twos, as NIfTI's .hdr and .img do. The first is the source. */
#pragma once

#include "daemon/formats/catalog.h"

#include <limits.h>

/* If `path` is the second of a pair, or their common stem, makes it the first's. */
void pair_find_first(struct guard *guard, char path[PATH_MAX]);

/* As realpath, after that. */
char *pair_resolve(const char *path);

/* By their names alone. */
bool pair_matches(const char *first, const char *second);
bool pair_is_second(const char *name);

/* Lists each source's second, if they have any. A lone source is taken to be at `path`. */
MUST_CHECK bool pairs_add_seconds(struct catalog *catalog, const char *path, struct error *error);
