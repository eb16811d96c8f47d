/* The order of torchvision's ImageFolder, so that labels and indices carry over from it. */
#pragma once

#include "daemon/formats/catalog.h"

void order_classes(struct catalog *catalog);

/* Sorts the files from `first` on by their folders' paths, and within a folder by name. */
void order_files(struct catalog *catalog, size_t first);

/* Warns if the sorted classes are all numbers but do not count upwards, as 0, 1, 10, 2. */
MUST_CHECK bool order_check_numbers(struct catalog *catalog, struct error *error);
