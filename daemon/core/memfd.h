/* Files in memory that are safe to map: a peer that shrank one would cause a SIGBUS. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Zeroed, and sealed at its size. Returns -1 on failure. */
MUST_CHECK int memfd_make(const char *name, uint64_t bytes, struct error *error);

/* Whether a descriptor from elsewhere is such a file, with at least those seals. */
MUST_CHECK bool memfd_check(int descriptor, int seals, uint64_t *bytes);
