/* The descriptors that a script has been given, and those that it sends. */
#pragma once

#include "tests/fuzz/script.h"

/* Takes the descriptor. Only the last few are kept. */
void descriptors_keep(int descriptor, const char *name);
void descriptors_forget(void);

/* What a step sends with its request, for the caller to close, or -1. */
int descriptors_make(const Fuzz__Step *step);

/* All that the process has open. */
size_t descriptors_count(void);
