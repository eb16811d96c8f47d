#include "daemon/feed/render.h"

#include "daemon/device/lane.h"
#include "daemon/feed/expansion.h"
#include "kernels/jpeg_index.h"

/* From this size on, a copy for each pinned sample costs less than moving it into staging. */
#define DIRECT_COPY_BYTES (16 * KIB)

enum {
    ALIGNMENT = 16,
    ROW_COPIES_MAX = 3,
};

/* Memory that is handed out in order. With no base it is only counted. */
struct space {
    uint8_t *base;
    uint64_t used;
};

/*
 * A round is as many rows of one field as fit a lane at once. It is planned twice by the same code:
 * first to count the memory that it needs, and then, with that memory, to write the jobs.
 */
struct round {
    const struct group *group;
    size_t field;
    const struct recipe *recipe;
    struct device *device;
    const struct claim *claim; /* NULL while counting */
    struct space staging;
    struct space scratch;

    struct copies copies; /* not yet queued */
    struct expansion counted;
    struct launch frames;
    struct launch gather;
    struct launch jpeg;
    struct launch passes[PASSES_MAX];
};

static uint8_t *take(struct space *space, uint64_t bytes)
{
    uint8_t *memory = space->base ? space->base + space->used : NULL;
    space->used += round_up(bytes, ALIGNMENT);
    return memory;
}

/* Where the device will find something in staging. */
static const void *staged(const struct round *round, const void *address)
{
    return round->claim->staged + ((const uint8_t *)address - round->claim->staging);
}

static const void *stage(struct round *round, const void *source, uint64_t bytes)
{
    uint8_t *copy = take(&round->staging, bytes);
    return copy ? staged(round, memcpy(copy, source, bytes)) : NULL;
}

static void add_job(struct launch *launch, const void *job, size_t size)
{
    if (launch->jobs) {
        memcpy((uint8_t *)launch->jobs + launch->job_count++ * size, job, size);
    }
}

/* ---- One sample ---- */

static bool copies_directly(const struct round *round, const struct sample *sample, uint64_t bytes)
{
    return sample->whereabouts == SAMPLE_ON_HOST && bytes >= DIRECT_COPY_BYTES && sample->segment &&
           segment_pin(sample->segment, round->device);
}

static void add_copy(struct round *round, void *target, const void *source, uint64_t bytes)
{
    if (round->claim) {
        copies_add(&round->copies, target, source, bytes);
    }
}

static void plan_expansion(struct round *round, const struct sample *sample, uint8_t *target)
{
    struct expansion *expansion = &round->frames.expansion;
    const struct frames_job job = {(const struct frame *)sample->address, target,
                                   (uint32_t)sample->bytes, expansion->frame_count};
    uint32_t frames = frames_in(&expansion->framing, job.bytes);
    expansion->frame_count += frames;
    expansion->largest_frame_count = MAX(expansion->largest_frame_count, frames);
    add_job(&round->frames, &job, sizeof job);
}

/* Gets a part of a sample to where the device's kernels can read it. */
static const void *bring(struct round *round, const struct sample *sample, const void *part,
                         uint64_t bytes)
{
    if (sample->whereabouts == SAMPLE_FRAMED) {
        uint8_t *target = take(&round->scratch, bytes);
        plan_expansion(round, sample, target);
        return target;
    }
    if (copies_directly(round, sample, bytes)) {
        uint8_t *target = take(&round->scratch, bytes);
        add_copy(round, target, part, bytes);
        return target;
    }
    return sample->whereabouts == SAMPLE_ON_HOST ? stage(round, part, bytes) : part;
}

/* Of the entries and the coded data, only the rows under the crop cross the bus. */
static void bring_jpeg(struct round *round, const struct sample *sample, struct jpeg_job *job)
{
    jpeg_job_locate(job, sample->address, sample->bytes);
    if (sample->whereabouts != SAMPLE_ON_HOST) {
        return;
    }
    jpeg_job_trim(job);
    job->words = bring(round, sample, job->words, job->word_count * sizeof *job->words);
    uint64_t entries = (uint64_t)jpeg_runs_across(&job->picture) * (uint64_t)job->runs.height;
    job->entries = bring(round, sample, job->entries, entries * sizeof *job->entries);
    job->tables = bring(round, sample, job->tables, sizeof *job->tables);
}

/* A GPU resizes from a JPEG's planes, with no pixels in between. */
static bool needs_pixels(const struct round *round)
{
    return device_is_host(round->device) || round->passes[0].kernel != KERNEL_RESAMPLE;
}

/* Decodes just what the first pass reads, and points its job at the result. */
static void plan_decoding(struct round *round, const struct sample *sample,
                          struct render_job *first)
{
    struct jpeg_job job = {.picture = sample->picture, .first_tile = round->jpeg.tile_count};
    struct box wanted;
    axis_reach(&first->x, &wanted.x, &wanted.width);
    axis_reach(&first->y, &wanted.y, &wanted.height);
    jpeg_job_cover(&job, wanted);
    bring_jpeg(round, sample, &job);

    uint64_t runs = (uint64_t)job.runs.width * (uint64_t)job.runs.height;
    uint64_t pixels = (uint64_t)job.area.width * (uint64_t)job.area.height;
    job.planes = take(&round->scratch, (uint64_t)jpeg_plane_offset(&job, job.picture.components));
    if (needs_pixels(round)) {
        job.pixels = (uint32_t *)take(&round->scratch, pixels * sizeof *job.pixels);
    } else if (round->claim) {
        first->jpeg =
            staged(round, (const struct jpeg_job *)round->jpeg.jobs + round->jpeg.job_count);
    }
    round->jpeg.tile_count += (uint32_t)divide_up(runs, JPEG_TILE_RUNS);
    add_job(&round->jpeg, &job, sizeof job);

    first->source = (const uint8_t *)job.pixels;
    first->pixel_stride = sizeof *job.pixels;
    first->row_stride = job.area.width * first->pixel_stride;
    first->x.start -= job.area.x;
    first->y.start -= job.area.y;
}

static void plan_passes(struct round *round, uint64_t row, const struct sample *sample,
                        uint8_t *target, uint64_t target_bytes)
{
    const struct recipe *recipe = round->recipe;
    struct geometry geometries[PASSES_MAX];
    uint64_t key = recipe->step_count ? group_sample_key(round->group, row) : 0;
    recipe_place(recipe, &sample->picture, key, target_bytes / dtypes[recipe->shape.dtype].size,
                 geometries);

    bool is_jpeg = sample->picture.form == PICTURE_INDEXED_JPEG;
    const uint8_t *source = is_jpeg ? NULL : bring(round, sample, sample->address, sample->bytes);
    /*
     * Nothing of an empty sample is read, but a job's addresses are all ones that it could reach.
     */
    source = sample->bytes ? source : target;
    int32_t width = (int32_t)sample->picture.width;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        struct render *render = &round->passes[index].render;
        width = recipe->passes[index].width == SIZE_VARIES ? width : recipe->passes[index].width;
        struct render_job job = {
            .source = source,
            .target = target,
            .row_stride = width * render->channels,
            .pixel_stride = render->channels,
            .x = geometries[index].x,
            .y = geometries[index].y,
        };
        if (index == 0 && is_jpeg) {
            plan_decoding(round, sample, &job);
        }
        if (index + 1 < recipe->pass_count) {
            uint64_t elements = (uint64_t)job.x.size * (uint64_t)(job.y.size * render->channels);
            job.target = take(&round->scratch, elements * dtypes[render->target_type].size);
        }
        render->largest_width = MAX(render->largest_width, job.x.size);
        render->largest_height = MAX(render->largest_height, job.y.size);
        add_job(&round->passes[index], &job, sizeof job);
        source = job.target;
        width = job.x.size;
    }
}

static void plan_row(struct round *round, uint64_t row, const struct sample *sample)
{
    const struct batch *batch = &round->group->batches[round->group->batch_of[row]];
    const struct output *output = &batch->outputs[round->field];
    if (batch->error || !output->sample_bytes) {
        return;
    }
    uint8_t *target = output->address + (row - batch->first_row) * output->sample_bytes;
    if (round->recipe->pass_count) {
        plan_passes(round, row, sample, target, output->sample_bytes);
    } else if (sample->whereabouts == SAMPLE_FRAMED) {
        plan_expansion(round, sample, target);
    } else if (copies_directly(round, sample, sample->bytes)) {
        /* The copy engine needs no turn on the GPU, so let it finish the work where it can. */
        add_copy(round, target, sample->address, sample->bytes);
    } else {
        const struct gather_job job = {bring(round, sample, sample->address, sample->bytes),
                                       target};
        add_job(&round->gather, &job, sizeof job);
    }
}

/* ---- One round ---- */

static size_t job_bytes(const struct round *round, enum kernel kernel)
{
    const struct column *column = round->group->plan->columns[round->field];
    switch (kernel) {
    case KERNEL_FRAMES_LIST:
        return column->framing.compressor ? round_up(sizeof(struct frames_job), ALIGNMENT) : 0;
    case KERNEL_GATHER:
        return round->recipe->pass_count ? 0 : round_up(sizeof(struct gather_job), ALIGNMENT);
    case KERNEL_JPEG_BLOCKS:
        return column->is_dense ? 0 : round_up(sizeof(struct jpeg_job), ALIGNMENT);
    default:
        return round_up(sizeof(struct render_job), ALIGNMENT);
    }
}

/* Sets up the launches, with room for the jobs of `rows` rows. */
static void begin_round(struct round *round, const struct claim *claim, uint64_t rows)
{
    round->claim = claim;
    round->staging = (struct space){claim ? claim->staging : NULL, 0};
    round->scratch = (struct space){claim ? claim->scratch : NULL, 0};
    round->frames = (struct launch){
        .jobs = take(&round->staging, rows * job_bytes(round, KERNEL_FRAMES_LIST)),
        .expansion.framing = round->group->plan->columns[round->field]->framing,
    };
    round->gather = (struct launch){
        .kernel = KERNEL_GATHER,
        .jobs = take(&round->staging, rows * job_bytes(round, KERNEL_GATHER)),
        .row_bytes = round->group->plan->columns[round->field]->row_bytes,
    };
    round->jpeg = (struct launch){
        .kernel = KERNEL_JPEG_BLOCKS,
        .jobs = take(&round->staging, rows * job_bytes(round, KERNEL_JPEG_BLOCKS)),
    };
    for (size_t index = 0; index < round->recipe->pass_count; index++) {
        const struct pass *pass = &round->recipe->passes[index];
        struct launch *launch = &round->passes[index];
        *launch = (struct launch){
            .kernel = pass->resamples ? KERNEL_RESAMPLE : KERNEL_REMAP,
            .jobs = take(&round->staging, rows * job_bytes(round, KERNEL_REMAP)),
            .render = pass->render,
        };
        if (pass->affine) {
            launch->render.affine =
                stage(round, pass->affine, pass->affine_count * sizeof *pass->affine);
        }
    }
}

/* Counts the rows from `first` that stay within the limits: always one, at most up to `end`. */
static uint64_t count_round(struct round *round, uint64_t first, uint64_t end,
                            struct lane_needs limits, struct lane_needs *needs)
{
    const struct sample *samples = fetch_samples(round->group->fetch, round->field);
    uint64_t row_jobs = job_bytes(round, KERNEL_FRAMES_LIST) + job_bytes(round, KERNEL_GATHER) +
                        job_bytes(round, KERNEL_JPEG_BLOCKS) +
                        job_bytes(round, KERNEL_REMAP) * round->recipe->pass_count;
    begin_round(round, NULL, 0);
    uint64_t row = first;
    for (; row < end; row++) {
        round->staging.used += row_jobs;
        plan_row(round, row, &samples[row]);
        uint64_t scratch = round->scratch.used + expansion_likely_bytes(&round->frames.expansion);
        if (row > first && (round->staging.used > limits.staging || scratch > limits.scratch)) {
            break;
        }
        *needs = (struct lane_needs){round->staging.used, round->scratch.used};
        round->counted = round->frames.expansion;
    }
    return row - first;
}

static bool launch(const struct round *round, struct launch launch, enum kernel kernel,
                   struct error *error)
{
    if (!launch.job_count) {
        return true;
    }
    launch.kernel = kernel;
    launch.jobs = staged(round, launch.jobs);
    return round->device->operations->launch(round->device, &launch, error);
}

static bool expand(struct round *round, struct error *error)
{
    if (!round->frames.job_count) {
        return true;
    }
    struct expansion *expansion = &round->frames.expansion;
    expansion->workspace_bytes = round->counted.workspace_bytes;
    expansion_place(expansion, take(&round->scratch, expansion_bytes(expansion)));
    return launch(round, round->frames, KERNEL_FRAMES_LIST, error) &&
           round->device->operations->decompress(round->device, expansion, error) &&
           launch(round, round->frames, KERNEL_FRAMES_UNDO, error);
}

static bool run_round(struct round *round, struct lane *lane, const struct claim *claim,
                      uint64_t first, uint64_t rows, struct error *error)
{
    const struct sample *samples = fetch_samples(round->group->fetch, round->field);
    begin_round(round, claim, rows);
    for (uint64_t row = first; row < first + rows; row++) {
        plan_row(round, row, &samples[row]);
        if (round->copies.count + ROW_COPIES_MAX > COPIES_MAX &&
            !copies_queue(&round->copies, round->device, error)) {
            return false;
        }
    }

    bool launched = copies_queue(&round->copies, round->device, error) &&
                    lane_upload(lane, claim, error) && expand(round, error) &&
                    launch(round, round->gather, KERNEL_GATHER, error) &&
                    launch(round, round->jpeg, KERNEL_JPEG_BLOCKS, error) &&
                    (!needs_pixels(round) || launch(round, round->jpeg, KERNEL_JPEG_COLOUR, error));
    for (size_t index = 0; launched && index < round->recipe->pass_count; index++) {
        launched = launch(round, round->passes[index], round->passes[index].kernel, error);
    }
    return launched;
}

static bool render_field(const struct group *group, size_t field, struct lane *lane, uint64_t first,
                         uint64_t end, struct error *error)
{
    const struct plan *plan = group->plan;
    struct round round = {
        .group = group,
        .field = field,
        .recipe = &plan->recipes[field],
        .device = plan->device,
        .copies.is_urgent = group->is_overdue,
    };
    struct lane_needs limits = lane_limits(lane);
    while (first < end) {
        struct lane_needs needs = {0};
        struct claim claim;
        uint64_t rows = count_round(&round, first, end, limits, &needs);
        if (round.counted.frame_count) {
            if (!round.device->operations->measure_expansion(round.device, &round.counted, error)) {
                return false;
            }
            needs.scratch += expansion_bytes(&round.counted);
        }
        if (lane_claim(lane, needs, &claim, error)) {
            if (!run_round(&round, lane, &claim, first, rows, error)) {
                return false;
            }
            first += rows;
        } else if (error->code == ERROR_MEMORY && rows > 1) {
            limits = (struct lane_needs){needs.staging / 2, needs.scratch / 2};
        } else {
            dataset_blame(plan->columns[field], group->rows[first], error);
            return false;
        }
    }
    return true;
}

/* Leaves the lane. */
static bool render_in(struct lane *lane, const struct group *group, uint64_t first, uint64_t end,
                      struct error *error)
{
    bool queued = true;
    for (size_t field = 0; queued && field < group->plan->field_count; field++) {
        queued = render_field(group, field, lane, first, end, error);
    }
    struct error later;
    return lane_leave(lane, queued ? error : &later) && queued;
}

bool render_rows(const struct group *group, uint64_t first, uint64_t end, unsigned thread,
                 struct error *error)
{
    struct lanes *lanes = group->plan->device->lanes;
    return render_in(lane_enter(lanes, thread), group, first, end, error) ||
           (error->code == ERROR_MEMORY &&
            render_in(lane_enter_alone(lanes, thread), group, first, end, error));
}
