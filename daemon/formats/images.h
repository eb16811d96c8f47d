/* Images, each in a file of its own. */
#pragma once

#include "daemon/formats/table.h"

extern const struct format format_images;

/* Catalogs the folder that is the catalog's root. The caller names it in errors. */
MUST_CHECK bool images_scan_folder(struct catalog *catalog, struct error *error);

MUST_CHECK bool images_scan_list(struct catalog *catalog, char *const *paths, size_t count,
                                 struct error *error);
