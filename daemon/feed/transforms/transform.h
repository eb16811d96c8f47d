/*
 * A transform checks its arguments against the samples as they are at that point in the chain, and
 * adds itself to the recipe. Names, arguments and defaults are torchvision's. To add one, write a
 * file in this folder and a line in table.c.
 */
#pragma once

#include "daemon/feed/recipe.h"
#include "proto/gpufeed.pb-c.h"

enum {
    ARGUMENTS_MAX = 8
};

struct transform {
    const char *name;
    const char *arguments[ARGUMENTS_MAX];
    bool (*add)(struct recipe *recipe, const Gpufeed__Transform *given, struct error *error);
};

/* Errors begin with the transform's name. */
MUST_CHECK bool transform_add(struct recipe *recipe, const Gpufeed__Transform *given,
                              struct error *error);

/* ---- For transforms. An argument that is not given leaves the output as it was. ---- */

const Gpufeed__Argument *argument_find(const Gpufeed__Transform *given, const char *name);

/* Exactly `count` numbers, each from `lowest` to `highest`. */
MUST_CHECK bool argument_numbers(const Gpufeed__Transform *given, const char *name, size_t count,
                                 double lowest, double highest, double *numbers,
                                 struct error *error);

/* A length in pixels, or a height and a width. One length is stored twice, and `count` says so. */
struct image_size {
    int32_t height;
    int32_t width;
    size_t count;
};

MUST_CHECK bool argument_size(const Gpufeed__Transform *given, const char *name,
                              struct image_size *size, struct error *error);

MUST_CHECK bool argument_require(const Gpufeed__Transform *given, const char *name,
                                 struct error *error);

/* Checks `interpolation` and `antialias`. */
MUST_CHECK bool argument_filter(const Gpufeed__Transform *given, struct error *error);
