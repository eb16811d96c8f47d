#include "client/strided_copy.h"

#include "base/dtype.h"
#include "client/gpu.h"

#include <string.h>

struct dimension {
    uint64_t size;
    int64_t source_stride;
    uint64_t target_stride;
};

/* The copy as contiguous runs. One call moves the runs along `line`; `outer` is looped over. */
struct pattern {
    uint64_t run_bytes;
    struct dimension line;
    struct dimension outer[SAMPLE_RANK_MAX + 1];
    size_t outer_count;
    bool uses_gpu;
};

/* What cuMemcpy2D accepts. */
static bool suits_line(const struct dimension *dimension, uint64_t run_bytes)
{
    return dimension->source_stride >= (int64_t)run_bytes &&
           dimension->source_stride <= INT32_MAX && dimension->target_stride <= INT32_MAX;
}

/* Makes the longest outer dimension that can be the line. */
static void choose_line(struct pattern *pattern)
{
    pattern->line = (struct dimension){.size = 1};
    struct dimension *longest = &pattern->line;
    for (size_t index = 0; index < pattern->outer_count; index++) {
        struct dimension *dimension = &pattern->outer[index];
        if (dimension->size > longest->size && suits_line(dimension, pattern->run_bytes)) {
            longest = dimension;
        }
    }
    if (longest != &pattern->line) {
        pattern->line = *longest;
        longest->size = 1;
    }
}

/* Returns the bytes of one row in C order. */
static uint64_t find_pattern(struct pattern *pattern, const gf_tensor *source, size_t element_bytes,
                             uint64_t rows)
{
    uint64_t packed = element_bytes;
    uint64_t row_bytes = packed;
    pattern->run_bytes = packed;
    for (size_t axis = source->rank; axis--;) {
        uint64_t size = axis ? (uint64_t)source->shape[axis] : rows;
        int64_t stride = source->strides ? source->strides[axis] : (int64_t)packed;
        if (size == 1 || (!pattern->outer_count && stride == (int64_t)packed)) {
            pattern->run_bytes *= size;
        } else {
            pattern->outer[pattern->outer_count++] = (struct dimension){size, stride, packed};
        }
        row_bytes = packed;
        packed *= size;
    }
    return row_bytes;
}

static int copy_line(const struct pattern *pattern, uint8_t *target, const uint8_t *source)
{
    if (!pattern->uses_gpu) {
        memcpy(target, source, pattern->run_bytes);
        return CUDA_OK;
    }
    if (pattern->line.size == 1) {
        return cuda.copy(target, source, pattern->run_bytes, NULL);
    }
    const struct cuda_copy_2d copy = {
        .source = {.memory_type = CUDA_MEMORY_UNIFIED,
                   .address = source,
                   .pitch = (size_t)pattern->line.source_stride},
        .target = {.memory_type = CUDA_MEMORY_UNIFIED,
                   .address = target,
                   .pitch = pattern->line.target_stride},
        .width = pattern->run_bytes,
        .height = pattern->line.size,
    };
    return cuda.copy_2d(&copy);
}

static int copy_all(const struct pattern *pattern, uint8_t *target, const uint8_t *source)
{
    uint64_t counters[SAMPLE_RANK_MAX + 1] = {0};
    for (;;) {
        int result = copy_line(pattern, target, source);
        size_t index = 0;
        for (; index < pattern->outer_count && counters[index] + 1 == pattern->outer[index].size;
             index++) {
            source -= (int64_t)counters[index] * pattern->outer[index].source_stride;
            target -= counters[index] * pattern->outer[index].target_stride;
            counters[index] = 0;
        }
        if (result != CUDA_OK || index == pattern->outer_count) {
            return result;
        }
        counters[index]++;
        source += pattern->outer[index].source_stride;
        target += pattern->outer[index].target_stride;
    }
}

bool strided_copy(void *target, int target_device, const gf_tensor *source, size_t element_bytes,
                  uint64_t first_row, uint64_t rows, struct error *error)
{
    int gpu = target_device == GF_HOST ? source->device : target_device;
    struct pattern pattern = {.uses_gpu = gpu != GF_HOST};
    uint64_t row_bytes = find_pattern(&pattern, source, element_bytes, rows);
    if (!rows || !row_bytes) {
        return true;
    }
    int64_t row_stride = source->strides ? source->strides[0] : (int64_t)row_bytes;
    const uint8_t *first = (const uint8_t *)source->data + (int64_t)first_row * row_stride;
    if (!pattern.uses_gpu) {
        return copy_all(&pattern, target, first) == CUDA_OK;
    }

    choose_line(&pattern);
    if (!gpu_enter(gpu, error)) {
        return false;
    }
    int result = copy_all(&pattern, target, first);
    int waited = cuda.stream_wait(NULL);
    gpu_leave();
    return cuda_check(result ? result : waited, "copy an array", error);
}
