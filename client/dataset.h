/* A dataset is a lease and a description. It never changes; requests about it go by its token. */
#pragma once

#include "client/api.h"
#include "client/connection.h"

struct gf_dataset {
    struct connection *lease;
    Gpufeed__Reply *description;
    gf_dataset_info info;
    gf_field fields[];
};

/* Takes the connection and the reply, also on failure. A NULL reply is a failure already reported.
 */
MUST_CHECK bool dataset_from_reply(struct connection *lease, Gpufeed__Reply *description,
                                   gf_dataset **result, struct error *error);

static inline const struct endpoint *dataset_endpoint(const gf_dataset *dataset)
{
    return &dataset->lease->endpoint;
}
