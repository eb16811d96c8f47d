/* Going on with a dataset after its daemon has died, or in another process. */
#pragma once

#include "client/dataset.h"

/* So often in a row may the daemon die over one request, before that is taken to be the cause. */
enum {
    DEATHS_MAX = 8
};

/* One try at something that needs a dataset's token. */
typedef bool dataset_request(const struct endpoint *endpoint, uint64_t token, void *context,
                             struct error *error);

/* Tries again with each new daemon, which it waits for and leases the dataset from. */
MUST_CHECK bool dataset_persist(const gf_dataset *dataset, dataset_request *request, void *context,
                                struct error *error);

/* Sees to it that the dataset's token is one that the daemon knows. */
MUST_CHECK bool dataset_refresh(const gf_dataset *dataset, struct error *error);
