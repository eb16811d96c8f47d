/* What a folder holds: stores, samples that are files and perhaps in classes, or shards. */
#pragma once

#include "daemon/formats/catalog.h"

/* Lists the folder that is the catalog's root. The caller names it in errors. */
MUST_CHECK bool folder_list(struct catalog *catalog, struct error *error);
