/* From a description, as a publisher or a record gives it, to a catalog and a dataset. */
#pragma once

#include "daemon/cache/cache.h"
#include "proto/gpufeed.pb-c.h"

/* A catalog with its classes, and as yet no fields. */
MUST_CHECK struct catalog *description_begin(const Gpufeed__Publish *description, bool is_published,
                                             struct error *error);

MUST_CHECK bool description_add_field(struct catalog *catalog, const Gpufeed__Field *given,
                                      uint64_t rows, struct error *error);

/* The reverse. The message points into the field. */
void description_of_field(const struct field *field, Gpufeed__Field *message);

/* Takes the catalog, also on failure, and checks that it can be published. */
MUST_CHECK struct dataset *description_publish(struct cache *cache, struct catalog *catalog,
                                               const Gpufeed__Publish *description,
                                               const struct identity *publisher,
                                               struct error *error);
