/* What can be said of TFRecord's fields only once all shards have been read. */
#pragma once

#include "daemon/formats/catalog.h"

/* Sorts the fields, makes scalars of single numbers, and leaves out what cannot be served. */
MUST_CHECK bool example_fields_settle(struct catalog *catalog, struct error *error);

/*
 * Gives a field of flat lists a shape whose first axis alone may vary, and a type. With `is_raw`,
 * the lists are the elements' bytes. It leaves a field as it is if any record does not fit.
 */
void example_field_reshape(struct field *field, const struct shape *shape, bool is_raw);
