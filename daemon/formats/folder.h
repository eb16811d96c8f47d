/* What a folder holds: a store, samples that are files and perhaps in classes, or shards. */
#pragma once

#include "daemon/formats/catalog.h"

/* Lists the folder that is the catalog's root. The caller names it in errors. */
MUST_CHECK bool folder_list(struct catalog *catalog, struct error *error);

/* Adds the field `label`, if the listing has found class folders. */
MUST_CHECK bool folder_add_labels(struct catalog *catalog, struct error *error);
