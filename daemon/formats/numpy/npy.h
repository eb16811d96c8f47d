/* One NumPy array, in a file of its own or in an npz file. */
#pragma once

#include "daemon/formats/array.h"
#include "daemon/formats/table.h"

extern const struct format format_npy;

/*
 * Adds the array as the field `name`, or each member of its records as `name`/member. Where `name`
 * is NULL, they are "data" and the members' own names.
 */
MUST_CHECK bool npy_add_fields(struct catalog *catalog, const char *name, struct stream *stream,
                               struct error *error);

/* Only reads the header. `member` is a whole item. */
MUST_CHECK bool npy_read_header(struct stream *stream, struct array *array, struct member *member,
                                struct error *error);
