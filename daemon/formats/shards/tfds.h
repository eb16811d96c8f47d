/* A folder of TensorFlow Datasets, which has the features' shapes and the labels' names beside its
 * shards. */
#pragma once

#include "daemon/formats/catalog.h"

/* Chooses among a folder's TFRecord files, and adds the files that describe them, if it is one. */
MUST_CHECK bool tfds_choose(struct catalog *catalog, struct error *error);

/* Applies what the added files say to the settled fields. */
MUST_CHECK bool tfds_apply(struct catalog *catalog, struct error *error);
