/* What a daemon did between two of its status reports. */
#pragma once

#include "base/error.h"

#include <jansson.h>

enum cause {
    CAUSE_READING,
    CAUSE_DECODING,
    CAUSE_MAKING,
    CAUSE_MEMORY,
    CAUSES,
};

/* As the status names them. */
extern const char *const cause_names[CAUSES];

struct loader_activity {
    const json_t *status;
    bool is_measured;  /* it is in both reports; otherwise the rest is zero */
    double rate;       /* samples each second */
    double miss_share; /* of those samples */
    double wait_share; /* of the time */
    enum cause cause;  /* of most of the waiting */
};

struct dataset_activity {
    const json_t *status;
    bool is_measured;
    double read_rate; /* bytes each second */
    bool is_growing;  /* more of it is cached than was */
};

/* It points into the later report. */
struct activity {
    const json_t *status;
    struct loader_activity *loaders; /* those that wait most come first */
    size_t loader_count;
    struct dataset_activity *datasets; /* those in use come first */
    size_t dataset_count;
};

/* `before` may be NULL, or another daemon's. Destroy the activity even on failure. */
MUST_CHECK bool activity_measure(struct activity *activity, const json_t *before, const json_t *now,
                                 struct error *error);
void activity_destroy(struct activity *activity);

bool loader_is_waiting(const struct loader_activity *loader);
