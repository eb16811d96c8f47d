/* The kernels for the CPU. Each runs its jobs on the calling thread. */
#pragma once

#include "base/error.h"
#include "kernels/launch.h"

/* Also compiles a function for AVX2, chosen at run time. Without FMA, so results are the same. */
#ifdef __x86_64__
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

MUST_CHECK bool host_launch(const struct launch *launch, struct error *error);

void host_jpeg_blocks(const struct jpeg_job *job);
void host_jpeg_colour(const struct jpeg_job *job);
void host_remap(const struct render *render, const struct render_job *job);
MUST_CHECK bool host_resample(const struct render *render, const struct render_job *job,
                              struct error *error);
