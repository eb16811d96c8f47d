/*
 * A transform checks its arguments against the samples as they are at that point in the chain, and
 * adds itself to it. Names, arguments and defaults are torchvision's. To add one, write a file in
 * this folder and a line in table.c.
 */
#pragma once

#include "daemon/feed/transforms/arguments.h"
#include "daemon/feed/transforms/chain.h"

struct transform {
    const char *name;
    enum role role;
    const char *arguments[ARGUMENTS_MAX];
    bool (*add)(struct chain *chain, const Gpufeed__Transform *given, struct error *error);
};

MUST_CHECK const struct transform *transform_find(const char *name, struct error *error);
