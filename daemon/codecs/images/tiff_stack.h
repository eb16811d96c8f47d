/* Some writers spread one array over a TIFF's pages, and say so in the first one's description. */
#pragma once

#include "daemon/codecs/images/raster.h"
#include "daemon/codecs/images/tiff_library.h"

/* Fails if the first page, which the raster describes, is only a slice of such an array. */
MUST_CHECK bool tiff_check_not_stack(const struct tiff_file *file, const struct raster *raster,
                                     struct error *error);
