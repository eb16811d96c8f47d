/* What the crops and Pad share: which axes they cut, to what sizes, and how they pad them. */
#pragma once

#include "daemon/feed/transforms/transform.h"

struct cut {
    uint32_t rank;
    bool has_axis[AXES_MAX];
    int32_t sizes[AXES_MAX];
    int32_t before[AXES_MAX];
    int32_t after[AXES_MAX];
    enum border border;
};

/*
 * Reads `axes`. Without them, `count` numbers are for the first axes, and none or one for those of
 * an image, a volume or a sequence. `order` gets the axes as they were given.
 */
MUST_CHECK bool cut_read_axes(const struct chain *chain, const Gpufeed__Transform *given,
                              size_t count, struct cut *cut, int32_t order[AXES_MAX],
                              struct error *error);

/* Reads `size` and `axes`. */
MUST_CHECK bool cut_read_sizes(const struct chain *chain, const Gpufeed__Transform *given,
                               struct cut *cut, struct error *error);

/* Reads `padding`, `padding_mode` and `fill`, and puts the last two in the work too. */
MUST_CHECK bool cut_read_padding(const struct chain *chain, const Gpufeed__Transform *given,
                                 struct cut *cut, struct work *work, struct error *error);

/* Whether some sample may be smaller than the cut, once padded. Or whether all are. */
bool cut_may_overhang(const struct cut *cut, const struct shape *shape);
bool cut_must_overhang(const struct cut *cut, const struct shape *shape);

/* Adds the step, after which samples have the cut's sizes. */
MUST_CHECK bool cut_add(struct chain *chain, const struct cut *cut, struct work work,
                        struct error *error);
