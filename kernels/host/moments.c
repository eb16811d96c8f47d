#include "kernels/moments.h"
#include "kernels/host/kernels.h"

void host_sums(const struct render *render, const struct render_job *job)
{
    const int32_t channels = render->source_channels;
    for (int32_t index = 0; index < parts_of(source_pixels(job)) * channels; index++) {
        job->sums[index] = sum_part(render, job, index / channels, index % channels, 0, 1);
    }
}

void host_moments(const struct render *render, const struct render_job *job)
{
    for (int32_t channel = 0; channel < render->channels; channel++) {
        finish_moments(render, job, channel);
    }
}
