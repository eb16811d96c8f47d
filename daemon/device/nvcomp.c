#include "daemon/device/nvcomp.h"

#include "base/cuda_driver.h"
#include "base/log.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

/* Blackwell's hardware decoder would want memory that was allocated for it. */
enum {
    BACKEND_CUDA = 2
};

struct options {
    int32_t backend;
    char defaults[60];
};

/* Release 5 has no `stream`, and ignores it. */
typedef int measure_function(size_t count, size_t largest, struct options options, size_t *bytes,
                             size_t total, cuda_stream stream);
typedef int decompress_function(const void *const *streams, const size_t *stream_bytes,
                                const size_t *target_bytes, size_t *made_bytes, size_t count,
                                void *workspace, size_t workspace_bytes, void *const *targets,
                                struct options options, int32_t *statuses, cuda_stream stream);

static struct {
    const char *measure_names[2]; /* in releases 6 and 5 */
    const char *decompress_name;
    measure_function *measure;
    decompress_function *decompress;
} compressors[COMPRESSOR_COUNT] = {
    [COMPRESSOR_LZ4] = {.measure_names = {"nvcompBatchedLZ4DecompressGetTempSize",
                                          "nvcompBatchedLZ4DecompressGetTempSizeAsync"},
                        .decompress_name = "nvcompBatchedLZ4DecompressAsync"},
    [COMPRESSOR_ZSTD] = {.measure_names = {"nvcompBatchedZstdDecompressGetTempSize",
                                           "nvcompBatchedZstdDecompressGetTempSizeAsync"},
                         .decompress_name = "nvcompBatchedZstdDecompressAsync"},
};

static const struct options options = {.backend = BACKEND_CUDA};
static bool is_loaded;

static bool find_functions(void *library)
{
    /* Release 4 has functions of the same names and other arguments. */
    bool found = dlsym(library, "nvcompBatchedLZ4DecompressGetTempSizeSync") != NULL;
    for (size_t index = COMPRESSOR_LZ4; found && index < COMPRESSOR_COUNT; index++) {
        void *measure = dlsym(library, compressors[index].measure_names[0]);
        measure = measure ? measure : dlsym(library, compressors[index].measure_names[1]);
        compressors[index].measure = measure;
        compressors[index].decompress = dlsym(library, compressors[index].decompress_name);
        found = measure && compressors[index].decompress;
    }
    return found;
}

/* It is never closed, as it has a CUDA runtime inside. */
static void load(void)
{
    const char *path = getenv("GPUFEED_NVCOMP");
    if (path && !strcmp(path, "0")) {
        return;
    }
    void *library = dlopen(path ? path : "libnvcomp.so.6", RTLD_NOW);
    library = library || path ? library : dlopen("libnvcomp.so.5", RTLD_NOW);
    is_loaded = library && find_functions(library);
    if (path && !is_loaded) {
        log_warning("GPUFEED_NVCOMP does not name nvCOMP 5 or 6: %s", dlerror());
    }
}

bool nvcomp_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

static bool check(int status, struct error *error)
{
    return !status ||
           fail(error, ERROR_DEVICE,
                "nvCOMP failed with status %d; install the build of it for this driver's CUDA, or "
                "start the daemon with GPUFEED_NVCOMP=0",
                status);
}

bool nvcomp_measure(struct expansion *expansion, struct error *error)
{
    const size_t frame_bytes = expansion->framing.frame_bytes;
    return check(compressors[expansion->framing.compressor].measure(
                     expansion->frame_count, frame_bytes, options, &expansion->workspace_bytes,
                     expansion->frame_count * frame_bytes, CUDA_THREAD_STREAM),
                 error);
}

bool nvcomp_decompress(const struct expansion *expansion, struct error *error)
{
    return check(compressors[expansion->framing.compressor].decompress(
                     expansion->streams, expansion->stream_bytes, expansion->target_bytes,
                     expansion->made_bytes, expansion->frame_count, expansion->workspace,
                     expansion->workspace_bytes, expansion->targets, options, expansion->statuses,
                     CUDA_THREAD_STREAM),
                 error);
}
