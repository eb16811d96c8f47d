/* How each kernel's work is spread over blocks and threads, for the kernels and their launcher. */
#pragma once

#include "kernels/launch.h"

enum {
    BLOCK_THREADS = 256,
    /* The resampling kernel has this many threads across and down. */
    BLOCK_WIDTH = 32,
    BLOCK_HEIGHT = BLOCK_THREADS / BLOCK_WIDTH,
    /* The loads that a gathering thread has in flight at once. */
    GATHER_DEPTH = 4,
    REMAP_BAND_ROWS = 16,
    SURVEY_WARPS = 16,
};

enum function {
    FUNCTION_GATHER, /* by bytes; the next four move 2, 4, 8 and 16 at a time */
    FUNCTION_JPEG_BLOCKS = FUNCTION_GATHER + 5,
    FUNCTION_JPEG_COLOUR,
    FUNCTION_JPEG_INDEX,
    FUNCTION_REMAP,
    FUNCTION_MOVE, /* bytes; the next three move elements of 2, 4 and 8 */
    FUNCTION_CONVERT_BANDS = FUNCTION_MOVE + 4,
    FUNCTION_RESAMPLE,
    FUNCTION_RESAMPLE_RGB,
    FUNCTION_SURVEY,
    FUNCTION_EFFECTS,
    FUNCTION_ERASE,
    FUNCTION_SUMS,
    FUNCTION_MOMENTS,
    FUNCTION_MIX,
    FUNCTION_FRAMES_LIST,
    FUNCTION_FRAMES_UNDO,
    FUNCTION_DIGEST,
    FUNCTION_COUNT,
};

extern const char *const cuda_function_names[FUNCTION_COUNT];

/* A launch as the driver wants it. */
struct grid {
    unsigned function;
    unsigned blocks[3];
    unsigned threads[3];
};

struct grid grid_for(const struct launch *launch);

/* The fat binary. Its size is 0 in a build that had no CUDA compiler. */
extern const unsigned char cuda_image[];
extern const uint64_t cuda_image_size;
