/* NVIDIA's nvCOMP 5 or 6, which is loaded if it is installed. */
#pragma once

#include "base/error.h"
#include "kernels/frames.h"

/* GPUFEED_NVCOMP may give the library's path, or be 0 to do without. */
bool nvcomp_load(void);

/* These need a GPU's context. The first sets the expansion's `workspace_bytes`. */
MUST_CHECK bool nvcomp_measure(struct expansion *expansion, struct error *error);
MUST_CHECK bool nvcomp_decompress(const struct expansion *expansion, struct error *error);
