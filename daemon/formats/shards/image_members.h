/* Collections keep each picture as it came, so one sample has a .jpg where the next has a .png. */
#pragma once

#include "daemon/formats/catalog.h"

/* Makes "image" of "jpg" and "png", and "left.image" of "left.jpg" and "left.png", unless a sample
 * has two. */
MUST_CHECK bool image_members_unite(struct catalog *catalog, struct error *error);
