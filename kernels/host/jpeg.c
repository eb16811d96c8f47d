#include "kernels/host/kernels.h"
#include "kernels/jpeg_blocks.h"
#include "kernels/jpeg_colour.h"

/* Both work on a copy of the job, which the compiler knows that their stores cannot change. */

VECTORIZED static void decode_blocks(const struct jpeg_job job)
{
    struct jpeg_decoder decoder = {.zigzag = JPEG_ZIGZAG};
    memcpy(&decoder.tables, job.source, sizeof decoder.tables);
    jpeg_lookup_fill(&decoder.lookup, &decoder.tables, 0, 1);

    int16_t coefficients[64] = {0};
    for (int32_t run = 0; run < job.runs.width * job.runs.height; run++) {
        jpeg_decode_run(&job, &decoder, run, coefficients, 1);
    }
}

VECTORIZED static void convert_colour(const struct jpeg_job job)
{
    uint32_t *pixels = job.pixels;
    for (int32_t y = 0; y < job.area.height; y++) {
        for (int32_t x = 0; x < job.area.width; x += 4) {
            jpeg_four_pixels(&job, x, y, pixels);
            pixels += 4;
        }
    }
}

void host_jpeg_blocks(const struct jpeg_job *job)
{
    decode_blocks(*job);
}

void host_jpeg_colour(const struct jpeg_job *job)
{
    convert_colour(*job);
}
