/* It stands before its transforms in the chain, and `count` says how many they are, all told. */
#include "daemon/feed/transforms/transform.h"

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    double probability = 0.5;
    int32_t count = 1;
    return argument_numbers(given, "p", 1, 0, 1, &probability, error) &&
           argument_integers(given, "count", 1, 1, INT32_MAX, &count, error) &&
           chain_open_gate(chain, probability, (size_t)count, error);
}

const struct transform transform_random_apply = {"RandomApply", ROLE_GEOMETRY, {"p", "count"}, add};
