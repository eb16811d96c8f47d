/*
 * Published samples of many sizes lie end to end in a hidden field, in host memory, with their ends
 * in another. Those two stand in for a file: the field that clients see is cached from them as any
 * other is, and may be evicted. Their publisher can write to them, so nothing in them is trusted.
 */
#pragma once

#include "daemon/cache/dataset.h"
#include "proto/gpufeed.pb-c.h"

static inline bool column_is_packed(const struct column *column)
{
    return column->field->layout == LAYOUT_PACKED;
}

/* Gives the catalog's last field a role, if the fields before it allow. */
MUST_CHECK bool packed_set_role(struct catalog *catalog, Gpufeed__Field__Role role,
                                struct error *error);
Gpufeed__Field__Role packed_role(const struct field *field);

/* Copies a sample's bytes into a new buffer, and decodes them. Any thread. */
MUST_CHECK bool packed_read(const struct column *column, uint64_t row, struct buffer *buffer,
                            struct error *error);
MUST_CHECK bool packed_decode(const struct column *column, struct payload *payload,
                              struct error *error);
