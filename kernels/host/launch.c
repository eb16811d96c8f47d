#include "base/size.h"
#include "kernels/digest.h"
#include "kernels/host/kernels.h"

enum {
    LINE = 64,
    PREFETCH_BYTES = 2048,
    PREFETCH_ROWS_MAX = 8,
    LONG_ROW_BYTES = 16384, /* the processor has time to see where these are going */
};

/* Shuffled rows miss the cache, so as each line is copied, that of a later row is asked for. */
VECTORIZED static void gather(const struct gather_job *jobs, uint32_t count, uint64_t row_bytes)
{
    uint64_t lined = row_bytes < LONG_ROW_BYTES ? row_bytes - row_bytes % LINE : 0;
    uint64_t distance = clamp(PREFETCH_BYTES / MAX(row_bytes, 1), 1, PREFETCH_ROWS_MAX);
    for (uint64_t index = 0; index < count; index++) {
        const struct gather_job job = jobs[index];
        const uint8_t *later = jobs[MIN(index + distance, count - 1)].source;
        for (uint64_t offset = 0; offset < lined; offset += LINE) {
            prefetch(later + offset);
            memcpy(job.target + offset, job.source + offset, LINE);
        }
        prefetch(later + lined);
        memcpy(job.target + lined, job.source + lined, row_bytes - lined);
    }
}

/* Only the last term can need a mask, and looking for it keeps a loop from being vectorised. */
VECTORIZED static void digest(const struct digest *digest)
{
    const uint64_t whole_words = digest->bytes / 8;
    uint64_t sum = whole_words < digest_term_count(digest) ? digest_term(digest, whole_words) : 0;
    for (uint64_t index = 0; index < whole_words; index++) {
        sum += mix_in(digest->words[index], index);
    }
    *digest->sum += sum;
}

static bool run_job(const struct launch *launch, uint32_t index, struct error *error)
{
    static void (*const renderers[KERNEL_COUNT])(const struct render *,
                                                 const struct render_job *) = {
        [KERNEL_REMAP] = host_remap, [KERNEL_SURVEY] = host_survey, [KERNEL_EFFECTS] = host_effects,
        [KERNEL_ERASE] = host_erase, [KERNEL_SUMS] = host_sums,     [KERNEL_MOMENTS] = host_moments,
    };
    const struct jpeg_job *jpeg_jobs = launch->jobs;
    const struct render_job *render_jobs = launch->jobs;
    switch (launch->kernel) {
    case KERNEL_JPEG_BLOCKS:
        host_jpeg_blocks(&jpeg_jobs[index]);
        return true;
    case KERNEL_JPEG_COLOUR:
        host_jpeg_colour(&jpeg_jobs[index]);
        return true;
    case KERNEL_MIX:
        host_mix((const struct mix_job *)launch->jobs + index);
        return true;
    case KERNEL_RESAMPLE:
        return host_resample(&launch->render, &render_jobs[index], error);
    default:
        renderers[launch->kernel](&launch->render, &render_jobs[index]);
        return true;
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
        if (!run_job(launch, index, error)) {
            return false;
        }
    }
    return true;
}
