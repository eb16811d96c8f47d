/* From a scanner's report to fields. */
#pragma once

#include "daemon/formats/hdf5/child.h"

MUST_CHECK bool hdf5_receive(struct catalog *catalog, const struct source *source,
                             struct hdf5_child *child, struct error *error);
