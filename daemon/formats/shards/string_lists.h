/*
 * A feature that has several byte strings in any record is two fields: the strings, and their
 * lengths. That is known only after the last shard, and most features have one string. So until
 * then only the records that have several give lengths, and the others are plain bytes.
 */
#pragma once

#include "daemon/formats/catalog.h"

/*
 * Makes every record a list in both fields, which have the same parts. An extent of `strings` is a
 * Feature message if it has more bytes than its length, and no string at all if its offset is 0.
 */
MUST_CHECK bool string_lists_complete(struct field *strings, struct field *lengths,
                                      struct error *error);
