/* What a user may say about a source, beside where it is. */
#pragma once

#include "daemon/codecs/codec.h"

#include <stddef.h>

/* As bits, so that a set of them is a number. */
enum option {
    OPTION_MODE = 1 << 0,
    OPTION_EXIF = 1 << 1,
    OPTION_CLASSES = 1 << 2,
    OPTION_DTYPE = 1 << 3,
    OPTION_SPLIT = 1 << 4,
    OPTION_SCALED = 1 << 5,
    OPTION_WINDOW = 1 << 6,
    OPTION_STRIDE = 1 << 7,
    OPTION_STACK = 1 << 8,

    OPTIONS_OF_IMAGES = OPTION_MODE | OPTION_EXIF,
    /* These cut samples from what is cached, so they make no other dataset. */
    OPTIONS_OF_WINDOWS = OPTION_WINDOW | OPTION_STRIDE,
};

enum {
    OPTION_COUNT = 9
};

/* In the order of their bits. */
extern const char *const option_names[OPTION_COUNT];

/* All zeros is the default. It owns its strings. */
struct options {
    unsigned given; /* those that were set to something else than their default */

    enum image_mode mode;
    bool exif;
    char **classes;
    size_t class_count;
    enum dtype dtype; /* of raw tokens */
    char *split;      /* of a folder that holds several */
    bool is_unscaled; /* NIfTI's slope and intercept are not applied */
    bool stacks;      /* each file is one sample */
    uint64_t window;
    uint64_t stride;
};

/* Sets an option from its name and its values as text. Only `classes` takes several. */
MUST_CHECK bool options_set(struct options *options, const char *name, char *const *values,
                            size_t count, struct error *error);

MUST_CHECK bool options_copy(struct options *copy, const struct options *options,
                             struct error *error);
void options_finalize(struct options *options);

/* Fails if any is given that is not among the `taken`. `what` is as "an npy file". */
MUST_CHECK bool options_check(const struct options *options, unsigned taken, const char *what,
                              struct error *error);

/* 0 for the defaults. Loader states hold it, so it must never change. */
uint64_t options_hash(const struct options *options);
