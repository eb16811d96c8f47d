#include "kernels/cuda/grid.h"

#include "base/size.h"

enum {
    BLOCKS_MAX = 65535, /* along a grid's second and third axes */
    COLOUR_BLOCKS = 16, /* for each image */
    RESAMPLE_BAND_ROWS = 64,
    REMAP_BLOCK_ELEMENTS = 8 * BLOCK_THREADS,
    DIGEST_BLOCKS = 1024,
};

const char *const cuda_function_names[FUNCTION_COUNT] = {
    [FUNCTION_GATHER] = "gather_1",         [FUNCTION_GATHER + 1] = "gather_2",
    [FUNCTION_GATHER + 2] = "gather_4",     [FUNCTION_GATHER + 3] = "gather_8",
    [FUNCTION_GATHER + 4] = "gather_16",    [FUNCTION_JPEG_BLOCKS] = "jpeg_blocks",
    [FUNCTION_JPEG_COLOUR] = "jpeg_colour", [FUNCTION_REMAP] = "remap",
    [FUNCTION_RESAMPLE] = "resample",       [FUNCTION_DIGEST] = "digest",
    [FUNCTION_JPEG_INDEX] = "jpeg_index",   [FUNCTION_RESAMPLE_RGB] = "resample_rgb",
    [FUNCTION_FRAMES_LIST] = "frames_list", [FUNCTION_FRAMES_UNDO] = "frames_undo",
};

static unsigned blocks_for(uint64_t items, uint64_t items_per_block)
{
    return (unsigned)clamp(divide_up(items, items_per_block), 1, BLOCKS_MAX);
}

/* Short rows share a block, and long ones are spread over many. */
static struct grid gather_grid(const struct launch *launch)
{
    unsigned unit_shift = (unsigned)__builtin_ctzll(launch->row_bytes | 16);
    uint64_t units = launch->row_bytes >> unit_shift;
    unsigned row_threads = 1;
    while (row_threads < BLOCK_THREADS && (uint64_t)row_threads * GATHER_DEPTH < units) {
        row_threads *= 2;
    }
    unsigned rows = BLOCK_THREADS / row_threads;
    return (struct grid){
        FUNCTION_GATHER + unit_shift,
        {(unsigned)divide_up(launch->job_count, rows),
         blocks_for(units, (uint64_t)row_threads * GATHER_DEPTH), 1},
        {row_threads, rows, 1},
    };
}

static struct grid remap_grid(const struct launch *launch)
{
    const struct render *render = &launch->render;
    uint64_t elements = (uint64_t)render->largest_width * (uint64_t)render->largest_height *
                        (uint64_t)render->channels;
    return (struct grid){
        FUNCTION_REMAP,
        {launch->job_count, blocks_for(elements, REMAP_BLOCK_ELEMENTS), 1},
        {(unsigned)clamp(round_up(elements, BLOCK_WIDTH), BLOCK_WIDTH, BLOCK_THREADS), 1, 1},
    };
}

static struct grid resample_grid(const struct launch *launch)
{
    const struct render *render = &launch->render;
    uint64_t width = (uint64_t)render->largest_width;
    uint64_t height = (uint64_t)render->largest_height;
    if (render->source_type == DTYPE_UINT8 && render->channels == 3) {
        return (struct grid){
            FUNCTION_RESAMPLE_RGB,
            {launch->job_count, blocks_for(height, PATCH_HEIGHT), blocks_for(width, PATCH_WIDTH)},
            {PATCH_WIDTH, 1, 1},
        };
    }
    return (struct grid){
        FUNCTION_RESAMPLE,
        {launch->job_count, blocks_for(width, BLOCK_WIDTH), blocks_for(height, RESAMPLE_BAND_ROWS)},
        {BLOCK_WIDTH, BLOCK_HEIGHT, 1},
    };
}

/* A thread lists a frame, and a warp undoes one. */
static struct grid frames_grid(const struct launch *launch)
{
    uint64_t frames = launch->expansion.largest_frame_count;
    if (launch->kernel == KERNEL_FRAMES_LIST) {
        return (struct grid){FUNCTION_FRAMES_LIST,
                             {launch->job_count, blocks_for(frames, BLOCK_WIDTH), 1},
                             {BLOCK_WIDTH, 1, 1}};
    }
    unsigned warps = (unsigned)clamp(frames, 1, BLOCK_HEIGHT);
    return (struct grid){FUNCTION_FRAMES_UNDO,
                         {launch->job_count, blocks_for(frames, warps), 1},
                         {BLOCK_WIDTH, warps, 1}};
}

struct grid grid_for(const struct launch *launch)
{
    switch (launch->kernel) {
    case KERNEL_GATHER:
        return gather_grid(launch);
    case KERNEL_JPEG_INDEX:
        return (struct grid){
            FUNCTION_JPEG_INDEX, {launch->job_count, 1, 1}, {JPEG_SPANS_MAX, 1, 1}};
    case KERNEL_JPEG_BLOCKS:
        return (struct grid){
            FUNCTION_JPEG_BLOCKS, {launch->tile_count, 1, 1}, {JPEG_TILE_RUNS, 1, 1}};
    case KERNEL_JPEG_COLOUR:
        return (struct grid){
            FUNCTION_JPEG_COLOUR, {launch->job_count, COLOUR_BLOCKS, 1}, {BLOCK_THREADS, 1, 1}};
    case KERNEL_REMAP:
        return remap_grid(launch);
    case KERNEL_RESAMPLE:
        return resample_grid(launch);
    case KERNEL_FRAMES_LIST:
    case KERNEL_FRAMES_UNDO:
        return frames_grid(launch);
    default:
        return (struct grid){FUNCTION_DIGEST, {DIGEST_BLOCKS, 1, 1}, {BLOCK_THREADS, 1, 1}};
    }
}
