/* MixUp and CutMix: which of them a loader has, and on which fields. See mixing.h for the work. */
#pragma once

#include "daemon/feed/transforms/chain.h"

enum {
    MIXES_MAX = 8
};

struct mix {
    bool cuts;
    double alpha;
};

/* Each batch gets one of the mixes, at random. */
struct mixer {
    struct mix mixes[MIXES_MAX];
    size_t count;
    size_t labels;  /* a field */
    size_t *inputs; /* fields too */
    size_t input_count;
};

/* After the fields' transforms, and before their recipes are finished: labels become floats. */
MUST_CHECK bool mixer_initialize(struct mixer *mixer, const Gpufeed__Feed *request,
                                 struct recipe *recipes, size_t field_count, struct error *error);
void mixer_finalize(struct mixer *mixer);
