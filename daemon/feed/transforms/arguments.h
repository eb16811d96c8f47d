/* Reads a transform's arguments. One that is not given leaves the output as it was. */
#pragma once

#include "daemon/feed/transforms/chain.h"

enum {
    ARGUMENTS_MAX = 8
};

/* Fails if one is not among the names. */
MUST_CHECK bool arguments_check(const Gpufeed__Transform *given,
                                const char *const names[ARGUMENTS_MAX], struct error *error);

const Gpufeed__Argument *argument_find(const Gpufeed__Transform *given, const char *name);

/* Of its numbers. */
size_t argument_count(const Gpufeed__Transform *given, const char *name);

MUST_CHECK bool argument_require(const Gpufeed__Transform *given, const char *name,
                                 struct error *error);

/* Exactly `count` numbers, each from `lowest` to `highest`. `numbers` may be NULL. */
MUST_CHECK bool argument_numbers(const Gpufeed__Transform *given, const char *name, size_t count,
                                 double lowest, double highest, double *numbers,
                                 struct error *error);

MUST_CHECK bool argument_integers(const Gpufeed__Transform *given, const char *name, size_t count,
                                  int32_t lowest, int32_t highest, int32_t *integers,
                                  struct error *error);

MUST_CHECK bool argument_flag(const Gpufeed__Transform *given, const char *name, bool *flag,
                              struct error *error);

/* (least, most). */
MUST_CHECK bool argument_range(const Gpufeed__Transform *given, const char *name, double lowest,
                               double highest, double range[2], struct error *error);

/* The same, or one number: how far to go either way from `middle`, as far as `lowest`. */
MUST_CHECK bool argument_spread(const Gpufeed__Transform *given, const char *name, double middle,
                                double lowest, double highest, double range[2],
                                struct error *error);

/* Gives its place among the words, which end with NULL. */
MUST_CHECK bool argument_word(const Gpufeed__Transform *given, const char *name,
                              const char *const *words, unsigned *choice, struct error *error);

/* A length in pixels, or a height and a width. One length is stored twice, and `count` says so. */
struct image_size {
    int32_t height;
    int32_t width;
    size_t count;
};

MUST_CHECK bool argument_size(const Gpufeed__Transform *given, const char *name,
                              struct image_size *size, struct error *error);

/* Reads `interpolation` and `antialias`, and checks that the samples can take the result. */
MUST_CHECK bool argument_filter(const struct chain *chain, const Gpufeed__Transform *given,
                                enum interpolation *interpolation, struct error *error);

/* For a step over the first `rank` axes. */
MUST_CHECK bool argument_fill(const struct chain *chain, const Gpufeed__Transform *given,
                              const char *name, uint32_t rank, struct fill *fill,
                              struct error *error);
