/* The scratch that a GPU needs to decompress some frames. */
#pragma once

#include "kernels/frames.h"

/* Before nvCOMP has been asked for its `workspace_bytes`. */
uint64_t expansion_likely_bytes(const struct expansion *expansion);

uint64_t expansion_bytes(const struct expansion *expansion);

/* Points the arrays into so many bytes at a multiple of 16. */
void expansion_place(struct expansion *expansion, uint8_t *scratch);
