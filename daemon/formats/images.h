/* Encoded images: each in a file of its own, or inside another format's. */
#pragma once

#include "daemon/formats/table.h"

extern const struct format format_images;

/* Makes each of the catalog's sources a sample. */
MUST_CHECK bool images_add_field(struct catalog *catalog, struct error *error);

/* Gives any field of images the mode that the options ask for, and the shape that follows. */
MUST_CHECK bool images_settle(const struct catalog *catalog, struct field *field,
                              struct error *error);
