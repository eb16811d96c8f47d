#include "daemon/feed/bring.h"

#include "kernels/jpeg_index.h"

/* From this size on, a copy for each pinned sample costs less than moving it into staging. */
#define DIRECT_COPY_BYTES (16 * KIB)

/* The copy engine is about so many times as fast as a core that gathers short rows. */
enum {
    ENGINE_ADVANTAGE = 8
};

/* ---- Stretches of bytes ---- */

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

/* So many bytes from the start of a frame. */
static void add_frames(struct round *round, const struct sample *sample, uint64_t first_frame,
                       uint64_t bytes, uint8_t *target)
{
    struct expansion *expansion = &round->frames.expansion;
    const struct frames_job job = {(const struct frame *)sample->address + first_frame, target,
                                   (uint32_t)bytes, expansion->frame_count};
    uint32_t frames = frames_in(&expansion->framing, job.bytes);
    expansion->frame_count += frames;
    expansion->largest_frame_count = MAX(expansion->largest_frame_count, frames);
    launch_add_job(&round->frames, &job, sizeof job);
}

static const uint8_t *expand_part(struct round *round, const struct sample *sample, uint64_t offset,
                                  uint64_t bytes)
{
    const uint64_t frame_bytes = round->column->framing.frame_bytes;
    const uint64_t begin = offset - offset % frame_bytes;
    const uint64_t end = MIN(round_up(offset + bytes, frame_bytes), sample->bytes);
    uint8_t *target = space_take(&round->scratch, end - begin);
    add_frames(round, sample, begin / frame_bytes, end - begin, target);
    return target ? target + (offset - begin) : NULL;
}

static const void *bring_part(struct round *round, const struct sample *sample, uint64_t offset,
                              uint64_t bytes)
{
    if (sample->whereabouts == SAMPLE_FRAMED) {
        return expand_part(round, sample, offset, bytes);
    }
    const uint8_t *part = sample->address + offset;
    if (copies_directly(round, sample, bytes)) {
        uint8_t *target = space_take(&round->scratch, bytes);
        add_copy(round, target, part, bytes);
        return target;
    }
    return sample->whereabouts == SAMPLE_ON_HOST ? round_stage(round, part, bytes) : part;
}

void bring_whole(struct round *round, const struct sample *sample, uint8_t *target)
{
    if (sample->whereabouts == SAMPLE_FRAMED) {
        add_frames(round, sample, 0, sample->bytes, target);
    } else if (copies_directly(round, sample, sample->bytes)) {
        /* The copy engine needs no turn on the GPU, so let it finish the work where it can. */
        add_copy(round, target, sample->address, sample->bytes);
    } else {
        const struct gather_job job = {bring_part(round, sample, 0, sample->bytes), target};
        launch_add_job(&round->gather, &job, sizeof job);
    }
}

const uint8_t *bring_to_host(struct round *round, struct lane *lane, const struct sample *sample,
                             uint64_t offset, uint64_t bytes, struct error *error)
{
    struct device *device = round->device;
    if (sample->whereabouts == SAMPLE_ON_HOST || device_is_host(device)) {
        return sample->address + offset;
    }
    round_begin(round, NULL, 1);
    bring_part(round, sample, offset, bytes);
    round->counted = round->frames.expansion;
    const uint64_t job_bytes = round->staging.used;
    struct claim claim;
    if (!round_claim(round, lane, (struct lane_needs){job_bytes + bytes, round->scratch.used},
                     &claim, error)) {
        return NULL;
    }
    claim.staging_bytes = job_bytes;
    round_begin(round, &claim, 1);
    const void *part = bring_part(round, sample, offset, bytes);
    uint8_t *copy = space_take(&round->staging, bytes);
    bool is_here = (!job_bytes || round_send(round, lane, error)) &&
                   device->operations->copy(device, copy, part, bytes, error) &&
                   device->operations->wait(device, error);
    round->claim = NULL;
    return is_here ? copy : NULL;
}

/* ---- Boxes ---- */

/* Packs a box of the source into staging, a run along its last axis at a time. */
static const uint8_t *gather_box(struct round *round, const uint8_t *corner, uint64_t element,
                                 const int32_t counts[AXES_MAX], struct trace *trace)
{
    const uint32_t last = trace->canvas.rank - 1;
    const uint64_t run = (uint64_t)(counts[last] * trace->strides[last]) * element;
    uint64_t runs = 1;
    for (uint32_t axis = 0; axis < last; axis++) {
        runs *= (uint64_t)counts[axis];
    }
    uint8_t *box = space_take(&round->staging, runs * run);
    for (uint32_t index = 0; box && index < runs; index++) {
        uint64_t offset = 0;
        for (uint32_t axis = last, rest = index; axis--; rest /= (uint32_t)counts[axis]) {
            offset += (uint64_t)(rest % (uint32_t)counts[axis]) * (uint64_t)trace->strides[axis];
        }
        memcpy(box + index * run, corner + offset * element, run);
    }
    for (uint32_t axis = last; axis--;) {
        trace->strides[axis] = trace->strides[axis + 1] * counts[axis + 1];
    }
    return box ? round_staged(round, box) : NULL;
}

const uint8_t *bring_window(struct round *round, const struct sample *sample,
                            const struct pass *pass, struct trace *trace)
{
    if (sample->whereabouts == SAMPLE_ON_DEVICE || sample->bytes < DIRECT_COPY_BYTES ||
        pass->kind > PASS_RESAMPLE || !pass->step_count) {
        return bring_part(round, sample, 0, sample->bytes);
    }
    const uint64_t element = dtypes[pass->render.source_type].size;
    uint64_t begin = 0;
    uint64_t span = (uint64_t)pass->render.source_channels;
    uint64_t box = span;
    int32_t counts[AXES_MAX] = {0};
    for (uint32_t axis = 0; axis < trace->canvas.rank; axis++) {
        int32_t first = 0;
        if (pass->kind == PASS_RESAMPLE && axis == AXIS_X) {
            /* It loads pixels in groups, some of which it does not use. */
            counts[axis] = trace->strides[AXIS_Y] / trace->strides[AXIS_X];
        } else {
            axis_reach(&trace->canvas.axes[axis], &first, &counts[axis]);
        }
        trace->canvas.axes[axis].start -= first;
        begin += (uint64_t)(first * trace->strides[axis]);
        span += (uint64_t)((counts[axis] - 1) * trace->strides[axis]);
        box *= (uint64_t)counts[axis];
    }
    if (sample->whereabouts == SAMPLE_FRAMED ||
        (copies_directly(round, sample, span * element) && span <= ENGINE_ADVANTAGE * box) ||
        span == box) {
        return bring_part(round, sample, begin * element, span * element);
    }
    return gather_box(round, sample->address + begin * element, element, counts, trace);
}

/* ---- JPEG ---- */

static const void *bring_table(struct round *round, const struct sample *sample, const void *table,
                               uint64_t bytes)
{
    return bring_part(round, sample, (uint64_t)((const uint8_t *)table - sample->address), bytes);
}

/* Of the entries and the coded data, only the rows under the crop cross the bus. */
static void bring_coded(struct round *round, const struct sample *sample, struct jpeg_job *job)
{
    jpeg_job_locate(job, sample->address, sample->bytes);
    if (sample->whereabouts != SAMPLE_ON_HOST) {
        return;
    }
    jpeg_job_trim(job);
    job->words = bring_table(round, sample, job->words, job->word_count * sizeof *job->words);
    uint64_t entries = (uint64_t)jpeg_runs_across(&job->picture) * (uint64_t)job->runs.height;
    job->entries = bring_table(round, sample, job->entries, entries * sizeof *job->entries);
    job->tables = bring_table(round, sample, job->tables, sizeof *job->tables);
}

bool bring_makes_pixels(const struct device *device, const struct pass *pass)
{
    return device_is_host(device) || pass->kind != PASS_RESAMPLE ||
           pass->render.interpolation != INTERPOLATE_BILINEAR;
}

void bring_jpeg(struct round *round, const struct sample *sample, const struct pass *pass,
                struct render_job *first)
{
    struct jpeg_job job = {.picture = sample->picture, .first_tile = round->jpeg.tile_count};
    struct box wanted = {.width = first->x.length, .height = first->y.length};
    if (pass->kind <= PASS_RESAMPLE) {
        axis_reach(&first->x, &wanted.x, &wanted.width);
        axis_reach(&first->y, &wanted.y, &wanted.height);
    }
    jpeg_job_cover(&job, wanted);
    bring_coded(round, sample, &job);

    uint64_t runs = (uint64_t)job.runs.width * (uint64_t)job.runs.height;
    uint64_t pixels = (uint64_t)job.area.width * (uint64_t)job.area.height;
    job.planes =
        space_take(&round->scratch, (uint64_t)jpeg_plane_offset(&job, job.picture.components));
    if (bring_makes_pixels(round->device, pass)) {
        job.pixels = (uint32_t *)space_take(&round->scratch, pixels * sizeof *job.pixels);
    } else if (round->claim) {
        first->jpeg =
            round_staged(round, (const struct jpeg_job *)round->jpeg.jobs + round->jpeg.job_count);
    }
    round->jpeg.tile_count += (uint32_t)divide_up(runs, JPEG_TILE_RUNS);
    launch_add_job(&round->jpeg, &job, sizeof job);

    first->source = (const uint8_t *)job.pixels;
    first->pixel_stride = sizeof *job.pixels;
    first->row_stride = job.area.width * first->pixel_stride;
    first->x.start -= job.area.x;
    first->y.start -= job.area.y;
}
