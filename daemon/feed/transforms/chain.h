/* A chain takes one field's transforms in turn, and builds its recipe. */
#pragma once

#include "daemon/feed/fuse.h"
#include "proto/gpufeed.pb-c.h"

/* What a transform changes, which decides what it does to a mask. */
enum role {
    ROLE_GEOMETRY,
    ROLE_COLOUR, /* a mask passes it over */
    ROLE_VALUES, /* the same, and it has no random choices */
    ROLE_LAYOUT,
};

enum {
    CHAIN_LENGTH_MAX = 64
};

/* What is known of the range of floats. Changes of colour need it to be 0 to 1. */
enum scale {
    SCALE_UNKNOWN,
    SCALE_OF_INTEGERS,
    SCALE_NORMALIZED,
};

/* Begin with only the recipe set. */
struct chain {
    struct recipe *recipe;
    size_t length;
    bool has_moved; /* any pixel */
    enum scale scale;
    uint64_t draws[ROLE_VALUES]; /* by role, so that a change of colour moves no crop */

    /* The RandomApplys that are open: the length at which each ends, and the shape before it. */
    struct gates gates;
    size_t gate_ends[GATES_MAX];
    struct shape gate_shapes[GATES_MAX];

    /* The transform that is being added. */
    const char *name;
    enum role role;
    struct draw draw;
    bool is_mask;
};

/* With a `leader`, the field is a mask for this transform. Errors begin with the latter's name. */
MUST_CHECK bool chain_add(struct chain *chain, const Gpufeed__Transform *given,
                          const struct recipe *leader, struct error *error);

MUST_CHECK bool chain_finish(struct chain *chain, struct error *error);

/* ---- For transforms ---- */

/* The caller then sets the new sizes in the recipe's shape. */
MUST_CHECK bool chain_add_step(struct chain *chain, const struct work *work, struct error *error);

/* Puts the next `count` transforms under one toss of a coin. */
MUST_CHECK bool chain_open_gate(struct chain *chain, double probability, size_t count,
                                struct error *error);

/* Whether samples are images of a type that can be interpolated. */
MUST_CHECK bool chain_check_smooth(const struct chain *chain, struct error *error);

/* Whether they are RGB or gray, in bytes or floats. */
MUST_CHECK bool chain_check_colour(const struct chain *chain, struct error *error);
