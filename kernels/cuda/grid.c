#include "kernels/cuda/grid.h"

#include "base/size.h"
#include "kernels/moments.h"
#include "kernels/remap.h"

enum {
    BLOCKS_MAX = 65535, /* along a grid's second and third axes */
    COLOUR_BLOCKS = 16, /* for each image */
    RESAMPLE_BAND_ROWS = 64,
    THREAD_ITEMS = 8,
    DIGEST_BLOCKS = 1024,
};

const char *const cuda_function_names[FUNCTION_COUNT] = {
    [FUNCTION_GATHER] = "gather_1",
    [FUNCTION_GATHER + 1] = "gather_2",
    [FUNCTION_GATHER + 2] = "gather_4",
    [FUNCTION_GATHER + 3] = "gather_8",
    [FUNCTION_GATHER + 4] = "gather_16",
    [FUNCTION_JPEG_BLOCKS] = "jpeg_blocks",
    [FUNCTION_JPEG_COLOUR] = "jpeg_colour",
    [FUNCTION_JPEG_INDEX] = "jpeg_index",
    [FUNCTION_REMAP] = "remap",
    [FUNCTION_MOVE] = "move_1",
    [FUNCTION_MOVE + 1] = "move_2",
    [FUNCTION_MOVE + 2] = "move_4",
    [FUNCTION_MOVE + 3] = "move_8",
    [FUNCTION_CONVERT_BANDS] = "convert_bands",
    [FUNCTION_RESAMPLE] = "resample",
    [FUNCTION_RESAMPLE_RGB] = "resample_rgb",
    [FUNCTION_SURVEY] = "survey_image",
    [FUNCTION_EFFECTS] = "apply_effects",
    [FUNCTION_ERASE] = "erase",
    [FUNCTION_SUMS] = "sum_parts",
    [FUNCTION_MOMENTS] = "sum_moments",
    [FUNCTION_MIX] = "mix_batch",
    [FUNCTION_FRAMES_LIST] = "frames_list",
    [FUNCTION_FRAMES_UNDO] = "frames_undo",
    [FUNCTION_DIGEST] = "digest",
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

/* Blocks of one row of threads, which take the items of a job in turn. */
static struct grid spread(const struct launch *launch, unsigned function, uint64_t items,
                          uint64_t items_per_thread)
{
    return (struct grid){
        function,
        {launch->job_count, blocks_for(items, items_per_thread * BLOCK_THREADS), 1},
        {BLOCK_THREADS, 1, 1}};
}

static uint64_t largest_pixels(const struct render *render)
{
    return (uint64_t)render->largest_width * (uint64_t)render->largest_height;
}

/* By bands of rows where there are enough of them, and otherwise element by element. */
static struct grid remap_grid(const struct launch *launch)
{
    const struct render *render = &launch->render;
    const uint64_t columns = (uint64_t)render->largest_width * (uint64_t)render->channels;
    const uint64_t rows = (uint64_t)render->largest_height;
    if (rows < REMAP_BAND_ROWS || columns < BLOCK_WIDTH / 2 ||
        !(only_moves(render) || converts_in_float(render))) {
        struct grid grid = spread(launch, FUNCTION_REMAP, rows * columns, THREAD_ITEMS);
        grid.threads[0] =
            (unsigned)clamp(round_up(rows * columns, BLOCK_WIDTH), BLOCK_WIDTH, BLOCK_THREADS);
        return grid;
    }
    const unsigned size_shift = (unsigned)__builtin_ctz(dtypes[render->source_type].size);
    const uint64_t warps = MIN(divide_up(rows, REMAP_BAND_ROWS), BLOCK_HEIGHT);
    return (struct grid){
        only_moves(render) ? FUNCTION_MOVE + size_shift : FUNCTION_CONVERT_BANDS,
        {launch->job_count, blocks_for(rows, warps * REMAP_BAND_ROWS),
         blocks_for(columns, (uint64_t)THREAD_ITEMS * BLOCK_WIDTH)},
        {BLOCK_WIDTH, (unsigned)warps, 1},
    };
}

static struct grid sums_grid(const struct launch *launch)
{
    const struct render *render = &launch->render;
    const uint64_t sums =
        (uint64_t)parts_of(render->largest_source) * (uint64_t)render->source_channels;
    const unsigned warps = (unsigned)clamp(sums, 1, BLOCK_HEIGHT);
    return (struct grid){
        FUNCTION_SUMS, {launch->job_count, blocks_for(sums, warps), 1}, {BLOCK_WIDTH, warps, 1}};
}

static struct grid resample_grid(const struct launch *launch)
{
    const struct render *render = &launch->render;
    uint64_t width = (uint64_t)render->largest_width;
    uint64_t height = (uint64_t)render->largest_height;
    if (render->source_type == DTYPE_UINT8 && render->channels == 3 &&
        render->interpolation == INTERPOLATE_BILINEAR) {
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
    case KERNEL_SURVEY:
        return (struct grid){
            FUNCTION_SURVEY, {launch->job_count, 1, 1}, {BLOCK_WIDTH, SURVEY_WARPS, 1}};
    case KERNEL_EFFECTS:
        return spread(launch, FUNCTION_EFFECTS, largest_pixels(&launch->render), THREAD_ITEMS);
    case KERNEL_ERASE:
        /* Most boxes are a small part of their image. */
        return spread(launch, FUNCTION_ERASE, largest_pixels(&launch->render) / 4, THREAD_ITEMS);
    case KERNEL_SUMS:
        return sums_grid(launch);
    case KERNEL_MOMENTS:
        return spread(launch, FUNCTION_MOMENTS, (uint64_t)launch->render.channels, 1);
    case KERNEL_MIX:
        return spread(launch, FUNCTION_MIX, launch->largest_mix, 1);
    case KERNEL_FRAMES_LIST:
    case KERNEL_FRAMES_UNDO:
        return frames_grid(launch);
    default:
        return (struct grid){FUNCTION_DIGEST, {DIGEST_BLOCKS, 1, 1}, {BLOCK_THREADS, 1, 1}};
    }
}
