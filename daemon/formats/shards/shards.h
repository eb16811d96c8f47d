/* What the names of a folder's shards say: their splits, and whether all of a set are there. */
#pragma once

#include "daemon/formats/table.h"

/* Whether the name ends like "-00003-of-01024". */
bool shards_name_is_numbered(const char *name);

/* A shard with no samples has nothing but its name to be recognized by. */
bool shards_is_named_as(const struct source *source, const struct format *format);

/*
 * Keeps the sources of the split that the options name, or of the only one, and refuses a numbered
 * set that is not whole. With `is_tfds`, the names are those of TensorFlow Datasets,
 * "DATASET-SPLIT.tfrecord-00000-of-00004".
 */
MUST_CHECK bool shards_choose(struct catalog *catalog, bool is_tfds, struct error *error);
