#include "daemon/feed/render.h"

#include "daemon/feed/bring.h"
#include "daemon/feed/direct.h"
#include "daemon/feed/expansion.h"
#include "daemon/feed/landmarks.h"
#include "kernels/erase.h"
#include "kernels/moments.h"

/* What one thread is to render. */
struct rows {
    const struct group *group;
    uint64_t first;
    uint64_t end;
    const _Atomic bool *is_abandoned;
};

/* One field of a group, on its way into the slots. */
struct rendering {
    const struct group *group;
    size_t field;
    const struct recipe *recipe;
    struct round round;
};

/* ---- One sample ---- */

static struct render_job job_for(struct round *round, const struct trace *trace)
{
    const struct canvas *canvas = &trace->canvas;
    const uint32_t last = canvas->rank - 1;
    struct render_job job = {
        .pixel_stride = trace->strides[last],
        .row_stride = last ? trace->strides[last - 1] : 0,
        .x = canvas->axes[last],
        .y = last ? canvas->axes[last - 1] : axis_whole(1),
    };
    if (last >= 2) {
        const struct outer_axes outer = {
            {last == 3 ? canvas->axes[0] : axis_whole(1), canvas->axes[last - 2]},
            {trace->strides[0], trace->strides[last - 2]},
        };
        job.outer = round_stage(round, &outer, sizeof outer);
    }
    return job;
}

/* What only some kinds of pass need. */
static void add_details(struct round *round, const struct pass *pass, const struct canvas *canvas,
                        struct render_job *job)
{
    const uint64_t channels = (uint64_t)pass->render.source_channels;
    if (pass->kind == PASS_EFFECTS) {
        job->effects = round_stage(round, &canvas->effects, sizeof canvas->effects);
        if (canvas->effects.surveyed != NO_SURVEY) {
            job->survey = (struct survey *)space_take(&round->scratch, sizeof *job->survey);
        }
    } else if (pass->kind == PASS_ERASE) {
        job->noise_key = canvas->noise_key;
    } else if (pass->kind >= PASS_STANDARDIZE) {
        const uint64_t parts = (uint64_t)parts_of(source_pixels(job));
        job->sums =
            (struct sums *)space_take(&round->scratch, parts * channels * sizeof *job->sums);
        job->own_affine =
            (struct affine *)space_take(&round->scratch, channels * sizeof *job->own_affine);
    }
}

static void begin_trace(const struct rendering *rendering, uint64_t row,
                        const struct output *output, struct trace *trace)
{
    const struct group *group = rendering->group;
    const struct recipe *recipe = rendering->recipe;
    const uint64_t key = recipe->step_count ? group_sample_key(group, row) : 0;
    trace_begin(trace, recipe, &fetch_samples(group->fetch, rendering->field)[row].picture, key);
    if (recipe_pads(recipe)) {
        trace->padded_length = output->shape.sizes[recipe->channel_order != CHANNELS_LAST];
    }
    if (recipe->wants_landmarks) {
        const size_t guide = group->plan->guides[rendering->field];
        trace->canvas.landmark = landmarks_pick(group->plan->landmarks[guide], group->rows[row],
                                                &fetch_samples(group->fetch, guide)[row], key);
    }
}

static void plan_passes(struct rendering *rendering, const struct sample *sample,
                        struct trace *trace, uint8_t *target)
{
    const struct recipe *recipe = rendering->recipe;
    struct round *round = &rendering->round;
    const bool is_jpeg = sample->picture.form == PICTURE_INDEXED_JPEG;
    uint8_t *made = NULL;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        const struct pass *pass = &recipe->passes[index];
        struct render *render = &round->passes[index].render;
        trace_pass(trace, pass);
        const uint8_t *source = made;
        if (index == 0 && !is_jpeg) {
            /* An empty sample is not read, but a job has only addresses that it can reach. */
            source = sample->bytes ? bring_window(round, sample, pass, trace) : target;
        }
        struct render_job job = job_for(round, trace);
        job.source = source;
        if (index == 0 && is_jpeg) {
            bring_jpeg(round, sample, pass, &job);
        }

        const uint64_t pixels = trace_pixels(trace);
        if (index == recipe->writer) {
            made = target;
        } else if (pass->kind != PASS_ERASE) {
            const uint64_t each = (uint64_t)render->channels * dtypes[render->target_type].size;
            made = space_take(&round->scratch,
                              each * (pass->kind == PASS_MOMENTS ? MOMENT_COUNT : pixels));
        }
        job.target = made;
        add_details(round, pass, &trace->canvas, &job);
        render->largest_width = MAX(render->largest_width, job.x.size);
        render->largest_height =
            MAX(render->largest_height, job.x.size ? (int32_t)pixels / job.x.size : job.y.size);
        render->largest_source = MAX(render->largest_source, source_pixels(&job));
        if (pass->kind != PASS_ERASE || erased_elements(render, &job)) {
            launch_add_job(&round->passes[index], &job, sizeof job);
        }
    }
}

static void plan_row(struct rendering *rendering, uint64_t row, const struct sample *sample)
{
    const struct batch *batch = &rendering->group->batches[rendering->group->batch_of[row]];
    const struct output *output = &batch->outputs[rendering->field];
    if (batch->error || !output->sample_bytes) {
        return;
    }
    uint8_t *target = output->address + (row - batch->first_row) * output->sample_bytes;
    if (rendering->recipe->pass_count) {
        struct trace trace;
        begin_trace(rendering, row, output, &trace);
        plan_passes(rendering, sample, &trace, target);
    } else {
        bring_whole(&rendering->round, sample, target);
    }
}

/* ---- One round ---- */

/* Sets up the launches, with room for the jobs of `rows` rows. */
static void begin_launches(struct rendering *rendering, const struct claim *claim, uint64_t rows)
{
    const struct recipe *recipe = rendering->recipe;
    struct round *round = &rendering->round;
    struct space *staging = &round->staging;
    round_begin(round, claim, rows);
    round->gather = (struct launch){
        .jobs = space_take(staging, recipe->pass_count ? 0 : rows * sizeof(struct gather_job)),
        .row_bytes = round->column->row_bytes,
    };
    round->jpeg = (struct launch){
        .jobs = space_take(staging, round->column->is_dense ? 0 : rows * sizeof(struct jpeg_job)),
    };
    for (size_t index = 0; index < recipe->pass_count; index++) {
        const struct pass *pass = &recipe->passes[index];
        struct launch *launch = &round->passes[index];
        *launch = (struct launch){
            .jobs = space_take(staging, rows * sizeof(struct render_job)),
            .render = pass->render,
        };
        if (pass->affine) {
            launch->render.affine =
                round_stage(round, pass->affine, pass->affine_count * sizeof *pass->affine);
        }
        if (pass->fill) {
            launch->render.fill =
                round_stage(round, pass->fill, pass->fill_count * sizeof *pass->fill);
        }
    }
}

/* Counts the rows from `first` that need nothing but a job of the gather, at most up to `end`. */
static uint64_t count_at_hand(const struct rendering *rendering, uint64_t first, uint64_t end)
{
    if (rendering->group->is_direct) {
        return end - first;
    }
    const struct sample *samples = fetch_samples(rendering->group->fetch, rendering->field);
    uint64_t row = first;
    while (!rendering->recipe->pass_count && row < end &&
           samples[row].whereabouts == SAMPLE_ON_DEVICE) {
        row++;
    }
    return row - first;
}

/* Counts the rows from `first` that stay within the limits: always one, at most up to `end`. */
static uint64_t count_round(struct rendering *rendering, uint64_t first, uint64_t end,
                            struct lane_needs limits, struct lane_needs *needs)
{
    const struct sample *samples = fetch_samples(rendering->group->fetch, rendering->field);
    struct round *round = &rendering->round;
    begin_launches(rendering, NULL, 1);
    uint64_t row_jobs = round->staging.used;
    begin_launches(rendering, NULL, 0);
    row_jobs -= round->staging.used;

    /* To plan a short row twice would cost more than to copy it. */
    const uint64_t room =
        MAX((limits.staging - MIN(limits.staging, round->staging.used)) / row_jobs, 1);
    uint64_t row = first + count_at_hand(rendering, first, MIN(end, first + room));
    round->staging.used += (row - first) * row_jobs;
    *needs = (struct lane_needs){round->staging.used, round->scratch.used};
    round->counted = round->frames.expansion;
    if (rendering->group->is_direct) {
        return row - first;
    }

    for (; row < end; row++) {
        round->staging.used += row_jobs;
        plan_row(rendering, row, &samples[row]);
        uint64_t scratch = round->scratch.used + expansion_likely_bytes(&round->frames.expansion);
        if (row > first && (round->staging.used > limits.staging || scratch > limits.scratch)) {
            break;
        }
        *needs = (struct lane_needs){round->staging.used, round->scratch.used};
        round->counted = round->frames.expansion;
    }
    return row - first;
}

static bool launch_pass(const struct round *round, const struct pass *pass, struct launch launch,
                        struct error *error)
{
    switch (pass->kind) {
    case PASS_REMAP:
        return round_launch(round, launch, KERNEL_REMAP, error);
    case PASS_RESAMPLE:
        return round_launch(round, launch, KERNEL_RESAMPLE, error);
    case PASS_EFFECTS:
        return (!(pass->deeds & DEED_SURVEYS) ||
                round_launch(round, launch, KERNEL_SURVEY, error)) &&
               round_launch(round, launch, KERNEL_EFFECTS, error);
    case PASS_ERASE:
        return round_launch(round, launch, KERNEL_ERASE, error);
    default:
        return round_launch(round, launch, KERNEL_SUMS, error) &&
               round_launch(round, launch, KERNEL_MOMENTS, error) &&
               (pass->kind == PASS_MOMENTS || round_launch(round, launch, KERNEL_REMAP, error));
    }
}

static bool write_jobs(struct rendering *rendering, uint64_t first, uint64_t end,
                       struct error *error)
{
    struct round *round = &rendering->round;
    if (rendering->group->is_direct) {
        direct_add_jobs(rendering->group, rendering->field, first, end, &round->gather);
        return true;
    }
    const struct sample *samples = fetch_samples(rendering->group->fetch, rendering->field);
    for (uint64_t row = first; row < end; row++) {
        plan_row(rendering, row, &samples[row]);
        if (round->copies.count + SAMPLE_COPIES_MAX > COPIES_MAX &&
            !copies_queue(&round->copies, round->device, error)) {
            return false;
        }
    }
    return true;
}

static bool run_round(struct rendering *rendering, struct lane *lane, const struct claim *claim,
                      uint64_t first, uint64_t rows, struct error *error)
{
    const struct recipe *recipe = rendering->recipe;
    struct round *round = &rendering->round;
    begin_launches(rendering, claim, rows);
    bool launched = write_jobs(rendering, first, first + rows, error) &&
                    round_send(round, lane, error) &&
                    round_launch(round, round->gather, KERNEL_GATHER, error) &&
                    round_launch(round, round->jpeg, KERNEL_JPEG_BLOCKS, error);
    if (launched && round->jpeg.job_count && bring_makes_pixels(round->device, recipe->passes)) {
        launched = round_launch(round, round->jpeg, KERNEL_JPEG_COLOUR, error);
    }
    for (size_t index = 0; launched && index < recipe->pass_count; index++) {
        launched = launch_pass(round, &recipe->passes[index], round->passes[index], error);
    }
    return launched;
}

static bool render_field(const struct rows *wanted, size_t field, struct lane *lane,
                         struct error *error)
{
    const struct group *group = wanted->group;
    const struct plan *plan = group->plan;
    struct rendering rendering = {
        group,
        field,
        &plan->recipes[field],
        .round = {.column = plan->columns[field],
                  .device = plan->device,
                  .copies.is_urgent = group->is_overdue},
    };
    struct lane_needs limits = lane_limits(lane);
    uint64_t first = wanted->first;
    if (group->is_direct && !direct_copy_runs(group, field, &first, wanted->end, error)) {
        return false;
    }
    while (first < wanted->end && !*wanted->is_abandoned) {
        struct lane_needs needs = {0};
        struct claim claim;
        uint64_t rows = count_round(&rendering, first, wanted->end, limits, &needs);
        if (round_claim(&rendering.round, lane, needs, &claim, error)) {
            if (!run_round(&rendering, lane, &claim, first, rows, error)) {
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

static bool find_landmarks(const struct rows *wanted, size_t field, struct lane *lane,
                           struct error *error)
{
    const struct group *group = wanted->group;
    const struct plan *plan = group->plan;
    for (uint64_t row = wanted->first; plan->landmarks[field] && row < wanted->end; row++) {
        if (!group->batches[group->batch_of[row]].error &&
            !landmarks_find(plan->landmarks[field], plan->device, lane, group->rows[row],
                            &fetch_samples(group->fetch, field)[row], error)) {
            return false;
        }
    }
    return true;
}

/* Leaves the lane. */
static bool render_in(struct lane *lane, const struct rows *wanted, struct error *error)
{
    const size_t field_count = wanted->group->plan->field_count;
    bool queued = true;
    for (size_t field = 0; queued && field < field_count; field++) {
        queued = find_landmarks(wanted, field, lane, error);
    }
    for (size_t field = 0; queued && field < field_count; field++) {
        queued = render_field(wanted, field, lane, error);
    }
    struct error later;
    return lane_leave(lane, queued ? error : &later) && queued;
}

bool render_rows(const struct group *group, uint64_t first, uint64_t end,
                 const _Atomic bool *is_abandoned, unsigned thread, struct error *error)
{
    const struct rows wanted = {group, first, end, is_abandoned};
    struct lanes *lanes = group->plan->device->lanes;
    return render_in(lane_enter(lanes, thread), &wanted, error) ||
           (error->code == ERROR_MEMORY &&
            render_in(lane_enter_alone(lanes, thread), &wanted, error));
}
