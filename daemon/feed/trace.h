/* Follows one sample through a recipe's passes, in order. Any thread. */
#pragma once

#include "daemon/feed/recipe.h"

struct trace {
    const struct recipe *recipe;
    uint64_t sample_key;
    int64_t padded_length;   /* if the recipe pads, and the batch's longest is known */
    int64_t sizes[AXES_MAX]; /* of the sample's first axes, as they are by now */

    /* The last pass's. */
    struct canvas canvas;
    int32_t strides[AXES_MAX]; /* of its source, in elements */
};

/* `picture` counts only if the stored shape varies. */
void trace_begin(struct trace *trace, const struct recipe *recipe, const struct picture *picture,
                 uint64_t sample_key);

/* Fills in the canvas, for a sample that recipe_measure admits. */
void trace_pass(struct trace *trace, const struct pass *pass);

/* The same for any sample. Fails if a step refuses it, or it is or becomes too large. */
MUST_CHECK bool trace_check_pass(struct trace *trace, const struct pass *pass, struct error *error);

/* With the sizes that it has by now in place of those that vary. */
struct shape trace_shape(const struct trace *trace, const struct shape *shape);

/* In the output of the last pass. */
uint64_t trace_pixels(const struct trace *trace);
