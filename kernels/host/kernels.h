/* The kernels for the CPU. Each runs its jobs on the calling thread. */
#pragma once

#include "base/error.h"
#include "kernels/launch.h"
#include "kernels/portable.h"

/*
 * Each also compiles a function for newer processors, chosen at run time: for AVX2, without FMA so
 * that results are the same, or for BMI2's shifts. The choice is made before ThreadSanitizer has
 * started, and would crash in it.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#define SHIFTS_BITS __attribute__((target_clones("bmi2", "default")))
#else
#define VECTORIZED
#define SHIFTS_BITS
#endif

/* Keeps a short loop from being unrolled before it can be vectorised. */
#define ACROSS_LANES ROLLED

MUST_CHECK bool host_launch(const struct launch *launch, struct error *error);

void host_jpeg_blocks(const struct jpeg_job *job);
void host_jpeg_colour(const struct jpeg_job *job);
void host_remap(const struct render *render, const struct render_job *job);
void host_survey(const struct render *render, const struct render_job *job);
void host_effects(const struct render *render, const struct render_job *job);
void host_erase(const struct render *render, const struct render_job *job);
void host_sums(const struct render *render, const struct render_job *job);
void host_moments(const struct render *render, const struct render_job *job);
void host_mix(const struct mix_job *job);
MUST_CHECK bool host_resample(const struct render *render, const struct render_job *job,
                              struct error *error);
