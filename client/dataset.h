/*
 * A dataset is a lease, a description, and a reference by which to lease it again from another
 * daemon. Requests about it go by its token. Only the lease and the token ever change.
 */
#pragma once

#include "client/api.h"
#include "client/connection.h"

struct gf_dataset {
    _Atomic size_t references; /* the caller's, and each loader's */
    struct endpoint endpoint;
    struct connection *_Atomic lease;
    _Atomic uint64_t token;
    Gpufeed__Reference *reference;
    Gpufeed__Reply *description;
    gf_dataset_info info;
    gf_field fields[];
};

/*
 * Takes the connection and the reply, also on failure; a NULL reply is a failure already reported.
 * It copies the reference.
 */
MUST_CHECK bool dataset_from_reply(struct connection *lease, Gpufeed__Reply *description,
                                   const Gpufeed__Reference *reference, gf_dataset **result,
                                   struct error *error);

/* It is const to its users, who cannot tell one lease from another. */
gf_dataset *dataset_share(const gf_dataset *dataset);
