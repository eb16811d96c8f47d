/*
 * A field has a part for each shard with samples. The field of a single file is its own only part.
 */
#pragma once

#include "daemon/formats/catalog.h"

static inline struct field *parts_begin(struct field *field)
{
    return field->part_count ? field->parts : field;
}

static inline struct field *parts_end(struct field *field)
{
    return field->part_count ? field->parts + field->part_count : field + 1;
}
