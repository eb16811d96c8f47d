/*
 * Lists stores: folders that are each one source, as Zarr's are. Where there are several, the
 * catalog's sources are the folders themselves, and each one's files follow in turn.
 */
#pragma once

#include "daemon/formats/table.h"
#include "daemon/formats/walk.h"

/* The format of the store that a folder is, or NULL. `parent` is as for openat. */
const struct format *store_recognize(const struct catalog *catalog, int parent, const char *path);

/* The root is the only store. */
MUST_CHECK bool store_list_root(struct walk *walk, struct error *error);

/* Adds a store's folder as a source. */
MUST_CHECK bool stores_add(struct catalog *catalog, const char *name, struct error *error);

/* Adds the files of all the sources. */
MUST_CHECK bool stores_list(struct catalog *catalog, struct error *error);

/* Where one of those sources has its files. */
struct store stores_find(const struct catalog *catalog, size_t source);
