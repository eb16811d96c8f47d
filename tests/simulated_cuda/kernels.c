/*
 * Launches make the checks that a GPU does and a CPU does not. Then they run the host's kernel, or
 * the GPU's own way of working if it has one.
 */
#include "kernels/host/kernels.h"
#include "kernels/cuda/grid.h"
#include "kernels/effects.h"
#include "kernels/jpeg_index.h"
#include "kernels/mixing.h"
#include "kernels/moments.h"
#include "tests/simulated_cuda/driver.h"
#include "tests/simulated_cuda/frames.h"
#include "tests/simulated_cuda/jpeg.h"
#include "tests/simulated_cuda/jpeg_index.h"
#include "tests/simulated_cuda/patch.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    BLOCK_THREADS_MAX = 1024,
    BLOCK_DEPTH_MAX = 64,
    GRID_SIDE_MAX = 65535, /* along the second and third axes */
};

struct cuda_function {
    cuda_context context;
    unsigned index;
};

struct cuda_module {
    struct cuda_function functions[FUNCTION_COUNT];
};

/* ---- Modules ---- */

int cuModuleLoadData(cuda_module *module, const void *image)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(*(const uint32_t *)image == FAT_BINARY_MAGIC, CUDA_INVALID_IMAGE);
    *module = malloc(sizeof **module);
    for (unsigned index = 0; *module && index < FUNCTION_COUNT; index++) {
        (*module)->functions[index] = (struct cuda_function){context_current(), index};
    }
    return *module ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

int cuModuleUnload(cuda_module module)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(module && module->functions[0].context == context_current(), CUDA_INVALID_HANDLE);
    free(module);
    return CUDA_OK;
}

int cuModuleGetFunction(cuda_function *function, cuda_module module, const char *name)
{
    BEGIN_CALL(WITH_CONTEXT);
    for (size_t index = 0; index < FUNCTION_COUNT; index++) {
        if (!strcmp(name, cuda_function_names[index])) {
            *function = &module->functions[index];
            return CUDA_OK;
        }
    }
    return CUDA_NOT_FOUND;
}

/* ---- Launching ---- */

/* Removing the file claims it, so that one file is one fault however many processes look. */
static bool takes_fault(void)
{
    const char *path = getenv("GPUFEED_SIMULATED_FAULT");
    return path && unlink(path) == 0;
}

int cuLaunchKernel(cuda_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   cuda_stream stream, void **arguments, void **extra)
{
    BEGIN_CALL(WITH_CONTEXT);
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    REQUIRE(function && function->context == context_current(), CUDA_INVALID_HANDLE);
    REQUIRE(grid_x && grid_y && grid_z && grid_x <= INT32_MAX, CUDA_INVALID_VALUE);
    REQUIRE(grid_y <= GRID_SIDE_MAX && grid_z <= GRID_SIDE_MAX, CUDA_INVALID_VALUE);
    REQUIRE(threads && threads <= BLOCK_THREADS_MAX, CUDA_INVALID_VALUE);
    REQUIRE(block_z <= BLOCK_DEPTH_MAX && arguments && !extra, CUDA_INVALID_VALUE);
    REQUIRE(function->index == grid_for(arguments[0]).function, CUDA_INVALID_VALUE);
    if (takes_fault()) {
        /* As on a GPU, the launch succeeds and the calls after it bring the news. */
        context_current()->failure = CUDA_ILLEGAL_ADDRESS;
        return CUDA_OK;
    }
    return stream_queue_launch(stream, arguments[0]);
}

/* ---- Running ---- */

/* Whether a kernel may load or store that many bytes, `unit` at a time. */
static bool reaches(cuda_context context, const void *address, uint64_t bytes, uint64_t unit,
                    int access)
{
    return (uintptr_t)address % unit == 0 &&
           memory_classify(context, address, bytes, access) == MEMORY_DEVICE;
}

#define REQUIRE_READS(address, bytes, unit) \
    REQUIRE(reaches(context, address, bytes, unit, CUDA_ACCESS_READ), CUDA_ILLEGAL_ADDRESS)
#define REQUIRE_WRITES(address, bytes, unit) \
    REQUIRE(reaches(context, address, bytes, unit, CUDA_ACCESS_READ_WRITE), CUDA_ILLEGAL_ADDRESS)

static int check_gather(cuda_context context, const struct launch *launch)
{
    const struct gather_job *jobs = launch->jobs;
    uint64_t unit = UINT64_C(1) << (grid_for(launch).function - FUNCTION_GATHER);
    REQUIRE_READS(jobs, launch->job_count * sizeof *jobs, _Alignof(struct gather_job));
    for (const struct gather_job *job = jobs; job < jobs + launch->job_count; job++) {
        REQUIRE_READS(job->source, launch->row_bytes, unit);
        REQUIRE_WRITES(job->target, launch->row_bytes, unit);
    }
    return CUDA_OK;
}

static int check_jpeg(cuda_context context, const struct launch *launch)
{
    const struct jpeg_job *jobs = launch->jobs;
    uint64_t tiles = 0;
    REQUIRE_READS(jobs, launch->job_count * sizeof *jobs, _Alignof(struct jpeg_job));
    for (const struct jpeg_job *job = jobs; job < jobs + launch->job_count; job++) {
        uint64_t pixels = (uint64_t)job->area.width * (uint64_t)job->area.height;
        uint64_t entries = (uint64_t)jpeg_runs_across(&job->picture) * (uint64_t)job->runs.height;
        REQUIRE_READS(job->tables, sizeof *job->tables, 4);
        REQUIRE_READS(job->entries, entries * sizeof *job->entries, 4);
        REQUIRE_READS(job->words, job->word_count * sizeof *job->words, 4);
        REQUIRE_WRITES(job->planes, (uint64_t)jpeg_plane_offset(job, job->picture.components), 16);
        if (launch->kernel == KERNEL_JPEG_COLOUR) {
            REQUIRE_WRITES(job->pixels, pixels * sizeof *job->pixels, 16);
        }

        /* Nothing here goes by tiles, so nothing else would notice. */
        REQUIRE(job->first_tile == tiles, CUDA_ILLEGAL_ADDRESS);
        tiles += divide_up((uint64_t)job->runs.width * (uint64_t)job->runs.height, JPEG_TILE_RUNS);
    }
    REQUIRE(launch->kernel != KERNEL_JPEG_BLOCKS || launch->tile_count == tiles,
            CUDA_ILLEGAL_ADDRESS);
    return CUDA_OK;
}

/* What only some kernels' jobs point to. */
static int check_details(cuda_context context, const struct launch *launch,
                         const struct render_job *job)
{
    const struct render *render = &launch->render;
    const enum kernel kernel = launch->kernel;
    if (kernel == KERNEL_REMAP && job->outer) {
        REQUIRE_READS(job->outer, sizeof *job->outer, 4);
    }
    if (kernel == KERNEL_SURVEY || kernel == KERNEL_EFFECTS) {
        REQUIRE_READS(job->effects, sizeof *job->effects, 4);
        if (job->effects->surveyed != NO_SURVEY) {
            REQUIRE_WRITES(job->survey, sizeof *job->survey, 4);
        }
    }
    if ((kernel == KERNEL_SUMS || kernel == KERNEL_MOMENTS) && source_pixels(job)) {
        uint64_t count = (uint64_t)parts_of(source_pixels(job)) * (uint64_t)render->source_channels;
        REQUIRE_WRITES(job->sums, count * sizeof *job->sums, 8);
        REQUIRE(source_pixels(job) <= render->largest_source, CUDA_ILLEGAL_ADDRESS);
    }
    if (render->standardizes) {
        REQUIRE_WRITES(job->own_affine, (uint64_t)render->channels * sizeof *job->own_affine, 8);
    }
    return CUDA_OK;
}

static int check_render(cuda_context context, const struct launch *launch)
{
    const struct render_job *jobs = launch->jobs;
    const struct render *render = &launch->render;
    uint64_t channels = (uint64_t)render->channels;
    uint64_t source_unit = dtypes[render->source_type].size;
    uint64_t target_unit = dtypes[render->target_type].size;
    REQUIRE_READS(jobs, launch->job_count * sizeof *jobs, _Alignof(struct render_job));
    if (render->affine) {
        REQUIRE_READS(render->affine, channels * sizeof *render->affine, _Alignof(struct affine));
    }
    if (render->fill) {
        REQUIRE_READS(render->fill, (uint64_t)render->source_channels * sizeof *render->fill, 8);
    }
    int result = CUDA_OK;
    for (const struct render_job *job = jobs; !result && job < jobs + launch->job_count; job++) {
        const bool is_sum = launch->kernel == KERNEL_SUMS || launch->kernel == KERNEL_MOMENTS;
        const int32_t rows = launch->kernel == KERNEL_REMAP ? remap_rows(job) : job->y.size;
        const uint64_t pixels = is_sum ? 1 : (uint64_t)job->x.size * (uint64_t)rows;
        if (job->jpeg) {
            REQUIRE_READS(job->jpeg, sizeof *job->jpeg, _Alignof(struct jpeg_job));
        } else {
            REQUIRE_READS(job->source, 1, source_unit);
        }
        REQUIRE_WRITES(job->target, pixels * channels * target_unit, target_unit);
        REQUIRE(job->x.size <= render->largest_width && rows <= render->largest_height,
                CUDA_ILLEGAL_ADDRESS);
        result = check_details(context, launch, job);
    }
    return result;
}

static int check_mix(cuda_context context, const struct launch *launch)
{
    const struct mix_job *jobs = launch->jobs;
    REQUIRE_READS(jobs, launch->job_count * sizeof *jobs, _Alignof(struct mix_job));
    for (const struct mix_job *job = jobs; job < jobs + launch->job_count; job++) {
        const uint64_t unit = dtypes[job->type].size;
        const uint64_t last = (uint64_t)mixed_offset(job, mixed_elements(job) - 1);
        REQUIRE_WRITES(job->first, (job->samples - 1) * job->sample_bytes + (last + 1) * unit,
                       unit);
        REQUIRE(mixed_elements(job) <= launch->largest_mix, CUDA_ILLEGAL_ADDRESS);
    }
    return CUDA_OK;
}

static int check_frames(cuda_context context, const struct launch *launch)
{
    const struct frames_job *jobs = launch->jobs;
    const struct expansion *expansion = &launch->expansion;
    uint32_t places = 0;
    REQUIRE_READS(jobs, launch->job_count * sizeof *jobs, _Alignof(struct frames_job));
    REQUIRE_WRITES(expansion->filtered,
                   (uint64_t)expansion->frame_count * expansion->framing.frame_bytes +
                       expansion->workspace_bytes,
                   16);
    for (const struct frames_job *job = jobs; job < jobs + launch->job_count; job++) {
        uint32_t frames = frames_in(&expansion->framing, job->bytes);
        REQUIRE_READS(job->frames, frames * sizeof *job->frames, _Alignof(struct frame));
        REQUIRE_WRITES(job->target, job->bytes, expansion->framing.element_bytes);
        REQUIRE(job->first_place == places && frames <= expansion->largest_frame_count,
                CUDA_ILLEGAL_ADDRESS);
        places += frames;
    }
    REQUIRE(places == expansion->frame_count, CUDA_ILLEGAL_ADDRESS);
    for (uint32_t place = 0; launch->kernel == KERNEL_FRAMES_UNDO && place < places; place++) {
        REQUIRE(frame_is_whole(expansion, place), CUDA_ILLEGAL_ADDRESS);
    }
    return CUDA_OK;
}

static int check_digest(cuda_context context, const struct launch *launch)
{
    REQUIRE_READS(launch->digest.words, round_up(launch->digest.bytes, 8), 8);
    REQUIRE_WRITES(launch->digest.sum, 8, 8);
    return CUDA_OK;
}

static int check_index(cuda_context context, const struct launch *launch)
{
    const struct index_job *jobs = launch->jobs;
    REQUIRE_WRITES(jobs, launch->job_count * sizeof *jobs, _Alignof(struct index_job));
    for (const struct index_job *job = jobs; job < jobs + launch->job_count; job++) {
        REQUIRE_WRITES(job->indexed,
                       jpeg_words_offset(&job->picture) + round_up(job->bit_count, 32) / 8, 4);
    }
    return CUDA_OK;
}

/* False if the function has no way of its own. */
static bool simulate_job(const struct launch *launch, uint32_t index)
{
    switch (grid_for(launch).function) {
    case FUNCTION_JPEG_INDEX:
        simulate_jpeg_index((struct index_job *)launch->jobs + index);
        return true;
    case FUNCTION_JPEG_BLOCKS:
        simulate_jpeg_blocks((const struct jpeg_job *)launch->jobs + index);
        return true;
    case FUNCTION_JPEG_COLOUR:
        simulate_jpeg_colour((const struct jpeg_job *)launch->jobs + index);
        return true;
    case FUNCTION_RESAMPLE_RGB:
        simulate_resample_rgb(&launch->render, (const struct render_job *)launch->jobs + index);
        return true;
    case FUNCTION_FRAMES_LIST:
        simulate_frames_list(&launch->expansion, (const struct frames_job *)launch->jobs + index);
        return true;
    case FUNCTION_FRAMES_UNDO:
        simulate_frames_undo(&launch->expansion, (const struct frames_job *)launch->jobs + index);
        return true;
    default:
        return false;
    }
}

int kernel_run(cuda_context context, const struct launch *launch)
{
    static int (*const checks[KERNEL_COUNT])(cuda_context, const struct launch *) = {
        [KERNEL_GATHER] = check_gather,
        [KERNEL_JPEG_BLOCKS] = check_jpeg,
        [KERNEL_JPEG_COLOUR] = check_jpeg,
        [KERNEL_REMAP] = check_render,
        [KERNEL_RESAMPLE] = check_render,
        [KERNEL_DIGEST] = check_digest,
        [KERNEL_JPEG_INDEX] = check_index,
        [KERNEL_SURVEY] = check_render,
        [KERNEL_EFFECTS] = check_render,
        [KERNEL_ERASE] = check_render,
        [KERNEL_SUMS] = check_render,
        [KERNEL_MOMENTS] = check_render,
        [KERNEL_MIX] = check_mix,
        [KERNEL_FRAMES_LIST] = check_frames,
        [KERNEL_FRAMES_UNDO] = check_frames,
    };
    int result = checks[launch->kernel](context, launch);
    uint32_t done = 0;
    while (result == CUDA_OK && done < launch->job_count && simulate_job(launch, done)) {
        done++;
    }
    struct error error;
    return result != CUDA_OK || done || host_launch(launch, &error) ? result : CUDA_OUT_OF_MEMORY;
}
