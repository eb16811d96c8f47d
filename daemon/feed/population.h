/* From the rows and weights that a client names to a population, checked. */
#pragma once

#include "daemon/core/ledger.h"
#include "daemon/feed/order.h"
#include "proto/gpufeed.pb-c.h"

MUST_CHECK bool rows_check(const uint64_t *rows, size_t count, uint64_t length,
                           struct error *error);

/* Among `length` samples. Its tables count against the ledger. Finalize it also on failure. */
MUST_CHECK bool population_initialize(struct population *population, const Gpufeed__Feed *request,
                                      uint64_t length, struct ledger *ledger, struct error *error);
void population_finalize(struct population *population, struct ledger *ledger);
