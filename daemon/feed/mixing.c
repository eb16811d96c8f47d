#include "daemon/feed/mixing.h"

#include "daemon/device/lane.h"
#include "kernels/mixing.h"

/* ---- Choices ---- */

/* Above 0, so that it has a logarithm. */
static double random_share(struct random *random)
{
    return 1 - random_between(random, 0, 1);
}

static double random_normal(struct random *random)
{
    const double radius = sqrt(-2 * log(random_share(random)));
    return radius * cos(random_between(random, 0, 2 * M_PI));
}

/* By Marsaglia and Tsang's method. A logarithm, since for a small shape the value underflows. */
static double random_log_gamma(struct random *random, double shape)
{
    const double scale = shape + 2.0 / 3;
    for (;;) {
        const double normal = random_normal(random);
        const double cube = pow(1 + normal / sqrt(9 * scale), 3);
        if (cube > 0 &&
            log(random_share(random)) < normal * normal / 2 + scale * (1 - cube + log(cube))) {
            return log(scale * cube) + log(random_share(random)) / shape;
        }
    }
}

struct choice {
    bool cuts;
    double weight;    /* of a sample's own part, before a box is cut to the image */
    double centre[2]; /* of the box, as shares of the width and the height */
};

static struct choice choose(const struct plan *plan, const struct batch *batch)
{
    const struct order *order = &plan->order;
    struct random random = {.key =
                                mix_in(random_key(order->seed, STREAM_MIX, batch->position.epoch),
                                       order_batch_start(order, batch->position))};
    const struct mix *mix = &plan->mixer.mixes[random_below(&random, (int32_t)plan->mixer.count)];
    const double own = random_log_gamma(&random, mix->alpha);
    const double other = random_log_gamma(&random, mix->alpha);
    struct choice choice = {.cuts = mix->cuts, .weight = 1 / (1 + exp(other - own))};
    choice.centre[0] = random_between(&random, 0, 1);
    choice.centre[1] = random_between(&random, 0, 1);
    return choice;
}

/* ---- Jobs ---- */

/* A batch's images, as they lie in memory. */
struct planes {
    uint32_t count;
    int32_t height;
    int32_t width;
    uint32_t pixel_bytes;
};

static struct planes planes_of(const struct recipe *recipe, const struct output *output)
{
    const int64_t *sizes = output->shape.sizes + (recipe->channel_order != CHANNELS_LAST);
    const uint64_t count = recipe->channel_order == CHANNELS_FIRST ? (uint64_t)sizes[-1] : 1;
    const uint64_t pixels = MAX(count * (uint64_t)(sizes[0] * sizes[1]), 1);
    return (struct planes){(uint32_t)count, (int32_t)sizes[0], (int32_t)sizes[1],
                           (uint32_t)(output->sample_bytes / pixels)};
}

static void cut_side(const struct choice *choice, int way, int32_t side, int32_t *begin,
                     int32_t *length)
{
    const int32_t centre = (int32_t)(choice->centre[way] * side);
    const int32_t half = (int32_t)(0.5 * sqrt(1 - choice->weight) * side);
    *begin = greater(centre - half, 0);
    *length = lesser(centre + half, side) - *begin;
}

static struct box cut_box(const struct choice *choice, struct planes planes)
{
    struct box box;
    cut_side(choice, 0, planes.width, &box.x, &box.width);
    cut_side(choice, 1, planes.height, &box.y, &box.height);
    return box;
}

/* Narrows a count to the share's, and returns where that begins. */
static uint64_t take_share(struct share share, uint32_t *count)
{
    const uint64_t begin = *count * share.index / share.count;
    *count = (uint32_t)(*count * (share.index + 1) / share.count - begin);
    return begin;
}

static void plan_cut(struct box box, struct planes planes, struct share share, struct mix_job *job)
{
    const uint32_t unit = MIN(dtypes[job->type].size, (uint32_t)sizeof(uint32_t));
    const uint32_t pixel = planes.pixel_bytes / unit;
    dtype_from_kind(KIND_UNSIGNED, unit, &job->type);
    job->planes = planes.count;
    job->rows = (uint32_t)box.height;
    job->run = (uint32_t)box.width * pixel;
    job->row_stride = (uint32_t)planes.width * pixel;
    job->plane_stride = (uint32_t)planes.height * job->row_stride;
    const uint64_t top = (uint64_t)box.y + take_share(share, &job->rows);
    job->first += (top * job->row_stride + (uint64_t)box.x * pixel) * unit;
}

static struct mix_job plan_mix(const struct plan *plan, const struct batch *batch, size_t field,
                               struct share share)
{
    const struct output *output = &batch->outputs[field];
    const struct choice choice = choose(plan, batch);
    struct mix_job job = {
        .first = output->address,
        .sample_bytes = output->sample_bytes,
        .samples = (uint32_t)batch->rows,
        .type = output->shape.dtype,
        .weight = (float)choice.weight,
    };
    if (choice.cuts) {
        const size_t image = field == plan->mixer.labels ? plan->mixer.inputs[0] : field;
        const struct planes planes = planes_of(&plan->recipes[image], &batch->outputs[image]);
        const struct box box = cut_box(&choice, planes);
        if (field == image) {
            plan_cut(box, planes, share, &job);
            return job;
        }
        job.weight =
            (float)(1 - (double)box.width * box.height / greater(planes.width * planes.height, 1));
    }
    job.blends = true;
    job.planes = 1;
    job.rows = 1;
    job.run = (uint32_t)(output->sample_bytes / dtypes[job.type].size);
    job.first += take_share(share, &job.run) * dtypes[job.type].size;
    return job;
}

static bool mix_field(const struct group *group, size_t field, struct share share,
                      struct lane *lane, struct error *error)
{
    struct device *device = group->plan->device;
    struct claim claim;
    const struct lane_needs needs = {.staging = group->batch_count * sizeof(struct mix_job)};
    if (!lane_claim(lane, needs, &claim, error)) {
        return false;
    }
    struct launch launch = {.kernel = KERNEL_MIX, .jobs = claim.staged};
    for (const struct batch *batch = group->batches; batch < group->batches + group->batch_count;
         batch++) {
        const struct mix_job job =
            batch->error ? (struct mix_job){0} : plan_mix(group->plan, batch, field, share);
        if (mixed_elements(&job)) {
            ((struct mix_job *)claim.staging)[launch.job_count++] = job;
            launch.largest_mix = MAX(launch.largest_mix, mixed_elements(&job));
        }
    }
    return !launch.job_count ||
           (lane_upload(lane, &claim, error) && device->operations->launch(device, &launch, error));
}

bool mix_group(const struct group *group, struct share share, unsigned thread, struct error *error)
{
    const struct mixer *mixer = &group->plan->mixer;
    struct lane *lane = lane_enter(group->plan->device->lanes, thread);
    bool queued = mix_field(group, mixer->labels, share, lane, error);
    for (size_t index = 0; queued && index < mixer->input_count; index++) {
        queued = mix_field(group, mixer->inputs[index], share, lane, error);
    }
    struct error later;
    return lane_leave(lane, queued ? error : &later) && queued;
}
