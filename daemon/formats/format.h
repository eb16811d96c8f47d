/*
 * From paths to a catalog, in two steps. Listing finds the files, and is enough to tell whether the
 * source is one that is already known. Describing reads them, which may take far longer. Both block
 * on the file system, so they run off the loop. Errors name the file.
 */
#pragma once

#include "daemon/formats/catalog.h"

struct scan_request {
    char *const *paths;
    size_t count;
    bool is_list;                  /* of files, to be kept in order; else one file or folder */
    const struct options *options; /* or NULL */
    struct scan_watch *watch;      /* it must last until the catalog has been described */
};

MUST_CHECK struct catalog *format_list(const struct scan_request *request, struct error *error);

/* A file's content picks its format. The catalog is the caller's to destroy either way. */
MUST_CHECK bool format_describe(struct catalog *catalog, const struct scan_request *request,
                                struct error *error);

/* Both steps. */
MUST_CHECK struct catalog *format_scan(const struct scan_request *request, struct error *error);
