/* A stand-in for nvCOMP 6. It waits for the stream, and decompresses with the CPU's libraries. */
#include "tests/simulated_cuda/driver.h"

#include <lz4.h>
#include <zstd.h>

enum {
    INVALID_VALUE = 10,
    CANNOT_DECOMPRESS = 12,
    CUDA_ERROR = 1000,
};

struct options {
    char bytes[64];
};

static size_t undo_LZ4(void *target, size_t room, const void *stream, size_t bytes)
{
    return (size_t)LZ4_decompress_safe(stream, target, (int)bytes, (int)room);
}

/* A workspace of `times` what it makes is overwritten, so that whatever shares it is spoilt. */
#define DEFINE(name, undo, times)                                                               \
    int nvcompBatched##name##DecompressGetTempSize(size_t count, size_t largest,                \
                                                   struct options options, size_t *bytes,       \
                                                   size_t total, cuda_stream stream)            \
    {                                                                                           \
        *bytes = (times)*total;                                                                 \
        return 0;                                                                               \
    }                                                                                           \
    int nvcompBatched##name##DecompressAsync(                                                   \
        const void *const *streams, const size_t *stream_bytes, const size_t *target_bytes,     \
        size_t *made_bytes, size_t count, void *workspace, size_t workspace_bytes,              \
        void *const *targets, struct options options, int32_t *statuses, cuda_stream stream)    \
    {                                                                                           \
        if (cuStreamSynchronize(stream) != CUDA_OK) {                                           \
            return CUDA_ERROR;                                                                  \
        }                                                                                       \
        memset(workspace, 0xa5, workspace_bytes);                                               \
        size_t needed = 0;                                                                      \
        for (size_t index = 0; index < count; index++) {                                        \
            made_bytes[index] =                                                                 \
                undo(targets[index], target_bytes[index], streams[index], stream_bytes[index]); \
            bool is_aligned = ((uintptr_t)streams[index] | (uintptr_t)targets[index]) % 4 == 0; \
            statuses[index] =                                                                   \
                is_aligned && made_bytes[index] <= target_bytes[index] ? 0 : CANNOT_DECOMPRESS; \
            needed += (times)*target_bytes[index];                                              \
        }                                                                                       \
        return needed <= workspace_bytes ? 0 : INVALID_VALUE;                                   \
    }

DEFINE(LZ4, undo_LZ4, 0)
DEFINE(Zstd, ZSTD_decompress, 3)

/* Only its presence counts. */
const char nvcompBatchedLZ4DecompressGetTempSizeSync = 0;
