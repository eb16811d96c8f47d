#include "kernels/digest.h"
#include "kernels/host/kernels.h"

/* Shuffled rows miss the cache, so ask for a row this many jobs before it is copied. */
enum {
    PREFETCH_DISTANCE = 8
};

static void gather(const struct gather_job *jobs, uint32_t count, uint64_t row_bytes)
{
    for (uint32_t index = 0; index < count; index++) {
        if (index + PREFETCH_DISTANCE < count) {
            __builtin_prefetch(jobs[index + PREFETCH_DISTANCE].source);
        }
        memcpy(jobs[index].target, jobs[index].source, row_bytes);
    }
}

static void digest(const struct digest *digest)
{
    uint64_t sum = 0;
    for (uint64_t index = 0; index < digest_term_count(digest); index++) {
        sum += digest_term(digest, index);
    }
    *digest->sum += sum;
}

static bool run_image_job(const struct launch *launch, uint32_t index, struct error *error)
{
    const struct jpeg_job *jpeg_jobs = launch->jobs;
    const struct render_job *render_jobs = launch->jobs;
    switch (launch->kernel) {
    case KERNEL_JPEG_BLOCKS:
        host_jpeg_blocks(&jpeg_jobs[index]);
        return true;
    case KERNEL_JPEG_COLOUR:
        host_jpeg_colour(&jpeg_jobs[index]);
        return true;
    case KERNEL_REMAP:
        host_remap(&launch->render, &render_jobs[index]);
        return true;
    default:
        return host_resample(&launch->render, &render_jobs[index], error);
    }
}

bool host_launch(const struct launch *launch, struct error *error)
{
    if (launch->kernel == KERNEL_GATHER) {
        gather(launch->jobs, launch->job_count, launch->row_bytes);
        return true;
    }
    if (launch->kernel == KERNEL_DIGEST) {
        digest(&launch->digest);
        return true;
    }
    for (uint32_t index = 0; index < launch->job_count; index++) {
        if (!run_image_job(launch, index, error)) {
            return false;
        }
    }
    return true;
}
