#include "daemon/feed/indexing.h"

#include "daemon/codecs/images/jpeg_indexer.h"

enum {
    ALIGNMENT = 16
};

static bool is_image_file(const struct load *load)
{
    const struct encoding *encoding = &load->column->field->encoding;
    return !load->error && !load->holder && encoding->chain[0] == codec_image &&
           !encoding->chain[1] && encoding->mode == IMAGE_RGB && !encoding->applies_exif;
}

static bool has_image_files(const struct wave *wave)
{
    for (size_t index = 0; index < wave->load_count; index++) {
        if (is_image_file(&wave->loads[index])) {
            return true;
        }
    }
    return false;
}

/* Appends a file to the claim's staging, if it suits the kernel and fits. */
static bool lay_out(struct claim *claim, uint64_t room, const struct buffer *file,
                    struct index_job *job)
{
    struct jpeg_layout layout;
    struct error ignored;
    uint64_t offset = claim->staging_bytes;
    if (!jpeg_library_layout(file, &layout, &ignored) || layout.restart_runs ||
        !jpeg_is_worth_indexing(file, &layout) ||
        offset + jpeg_indexed_size(file, &layout) > room) {
        return false;
    }
    uint32_t bytes = jpeg_lay_out(file, &layout, claim->staging + offset);
    *job = (struct index_job){claim->staged + offset, layout.picture, 8 * bytes, false};
    claim->staging_bytes += round_up(jpeg_words_offset(&layout.picture) + bytes, ALIGNMENT);
    return true;
}

static bool launch_jobs(struct indexing *indexing, const struct wave *wave, struct error *error)
{
    struct claim *claim = &indexing->claim;
    struct index_job *jobs = (struct index_job *)claim->staging;
    struct launch launch = {.kernel = KERNEL_JPEG_INDEX, .jobs = claim->staged};
    uint64_t room = claim->staging_bytes;
    claim->staging_bytes = round_up(wave->load_count * sizeof *jobs, ALIGNMENT);
    for (size_t index = 0; index < wave->load_count; index++) {
        const struct load *load = &wave->loads[index];
        if (is_image_file(load) &&
            lay_out(claim, room, &load->payload.buffer, &jobs[launch.job_count])) {
            indexing->jobs[index] = &jobs[launch.job_count++];
        }
    }
    /* All of it comes back: one long copy costs less than a short one for each index. */
    struct device *device = wave->device;
    return !launch.job_count || (lane_upload(indexing->lane, claim, error) &&
                                 device->operations->launch(device, &launch, error) &&
                                 device->operations->copy(device, claim->staging, claim->staged,
                                                          claim->staging_bytes, error));
}

bool indexing_begin(struct indexing *indexing, struct wave *wave, unsigned thread,
                    struct error *error)
{
    *indexing = (struct indexing){.copies.is_urgent = true};
    if (wave->is_urgent && has_image_files(wave)) {
        indexing->lane = lane_enter(wave->device->index_lanes, thread);
    }
    if (!indexing->lane) {
        return true;
    }
    if (!lane_claim(indexing->lane, lane_limits(indexing->lane), &indexing->claim, error)) {
        return error->code == ERROR_MEMORY;
    }
    return launch_jobs(indexing, wave, error);
}

bool indexing_collect(struct indexing *indexing, struct wave *wave, struct error *error)
{
    if (indexing->lane && !wave->device->operations->wait(wave->device, error)) {
        return false;
    }
    for (size_t index = 0; index < wave->load_count; index++) {
        const struct index_job *job = indexing->jobs[index];
        struct payload *payload = &wave->loads[index].payload;
        if (job && job->is_done) {
            wave->loads[index].indexed =
                indexing->claim.staging + (job->indexed - indexing->claim.staged);
            buffer_destroy(&payload->buffer);
            payload->buffer.size =
                jpeg_words_offset(&job->picture) + round_up(job->bit_count, 32) / 8;
            payload->picture = job->picture;
            payload->picture.form = PICTURE_INDEXED_JPEG;
        }
    }
    return true;
}

bool indexing_end(struct indexing *indexing, const struct wave *wave, struct error *error)
{
    return indexing->lane ? lane_leave(indexing->lane, error)
                          : wave->device->operations->wait(wave->device, error);
}
