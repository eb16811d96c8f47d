/* From a path to a catalog. These calls block on the file system, so they run off the loop. */
#pragma once

#include "daemon/formats/catalog.h"

/* Catalogs a file or a folder. A file's content picks its format. Errors name the file. */
MUST_CHECK struct catalog *format_scan(const char *path, struct scan_watch *watch,
                                       struct error *error);

/* Catalogs a list of image files, in the order given. */
MUST_CHECK struct catalog *format_scan_list(char *const *paths, size_t count,
                                            struct scan_watch *watch, struct error *error);
