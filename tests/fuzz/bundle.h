/*
 * A bundle is what to open, with its options, and some files. Marks part them, since lengths would
 * not survive an insertion:
 *
 *     a.hdr scaled=false\n==> a.hdr\nBYTES\n==> a.img.gz\nBYTES
 *
 * Checksums are mended as a file's name suggests, and one named *.gz is gzipped unless it is
 * already.
 */
#pragma once

#include "daemon/formats/options.h"

#include <limits.h>

struct bundle {
    char path[PATH_MAX];
    struct options options;
};

/* Makes the folder and writes the files into it. False if the bundle names nothing to open. */
bool bundle_unpack(struct bundle *bundle, const char *folder, uint8_t *bytes, size_t size);

/* Removes the folder, whatever bundle_unpack returned. */
void bundle_remove(struct bundle *bundle, const char *folder);
