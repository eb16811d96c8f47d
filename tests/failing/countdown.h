/*
 * Decides which call of the daemon fails. The test and the daemon both map the file that
 * GPUFEED_TEST_COUNTDOWN names, so a sweep needs no restart. tests/python/failing.py is its other
 * end.
 */
#pragma once

#include <stdbool.h>

enum call_kind {
    CALL_ALLOCATION,
    CALL_FILE,
    CALL_CUDA,
    CALL_KIND_COUNT,
};

/* Counts a call. If it is the one to fail, this sets errno and logs who made it. */
bool call_fails(enum call_kind kind, const char *function);
