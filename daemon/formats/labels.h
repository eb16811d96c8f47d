/* The labels of samples that are files in class folders. */
#pragma once

#include "daemon/formats/catalog.h"

/* Adds the field `label`, if the listing has found class folders. */
MUST_CHECK bool labels_add(struct catalog *catalog, struct error *error);

/* For messages: "images". */
const char *labels_name_samples(const struct catalog *catalog);
