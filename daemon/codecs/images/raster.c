#include "daemon/codecs/images/raster.h"

#include "base/size.h"
#include "daemon/codecs/images/orientation.h"

#include <string.h>

enum {
    TURNED_ROWS = 32 /* made together, so that a column of the source stays in the CPU's cache */
};

static uint64_t count_bytes(const struct raster *raster)
{
    return (uint64_t)raster->width * raster->height * raster_pixel_bytes(raster);
}

bool raster_check(const struct raster *raster, struct error *error)
{
    uint64_t pixels = (uint64_t)raster->width * raster->height;
    if (!pixels || !raster->channels) {
        return fail(error, ERROR_DATA,
                    "the image is %u x %u and has no pixels; replace or remove it", raster->width,
                    raster->height);
    }
    if (pixels > IMAGE_PIXELS_MAX) {
        return fail(error, ERROR_DATA,
                    "the image is %u x %u, past the limit of %d pixels; cut it into tiles",
                    raster->width, raster->height, IMAGE_PIXELS_MAX);
    }
    if (MAX(raster->width, raster->height) > IMAGE_SIDE_MAX) {
        return fail(error, ERROR_DATA,
                    "the image is %u x %u, past the limit of %d pixels a side; cut it into tiles",
                    raster->width, raster->height, IMAGE_SIDE_MAX);
    }
    if (raster->channels > IMAGE_CHANNELS_MAX) {
        return fail(error, ERROR_DATA,
                    "the image has %u channels, past the limit of %d; store it as an array",
                    raster->channels, IMAGE_CHANNELS_MAX);
    }
    if (count_bytes(raster) > IMAGE_BYTES_MAX) {
        return fail(error, ERROR_DATA,
                    "the image decodes to %s, past the limit of %d bytes; cut it into tiles",
                    size_text(count_bytes(raster)).text, IMAGE_BYTES_MAX);
    }
    return true;
}

bool raster_allocate(struct raster *raster, struct ledger *ledger, struct error *error)
{
    return buffer_create(&raster->samples, ledger, count_bytes(raster), error);
}

/* A path through the source, in bytes, that follows the rows of the upright image. */
struct route {
    const uint8_t *start;
    ptrdiff_t across;
    ptrdiff_t down;
};

/* Always inlined, so that the usual sizes of a pixel are copied without a call. */
static inline __attribute__((always_inline)) void follow(struct route route,
                                                         const struct raster *upright, size_t size)
{
    ptrdiff_t width = upright->width;
    ptrdiff_t height = upright->height;
    uint8_t *target = upright->samples.data;
    for (ptrdiff_t top = 0; top < height; top += TURNED_ROWS) {
        for (ptrdiff_t x = 0; x < width; x++) {
            for (ptrdiff_t y = top; y < MIN(top + TURNED_ROWS, height); y++) {
                memcpy(target + (size_t)(y * width + x) * size,
                       route.start + (y * route.down + x * route.across), size);
            }
        }
    }
}

bool raster_orient(struct raster *raster, struct error *error)
{
    static const struct turn {
        bool from_right;
        bool from_bottom;
        bool swaps_axes;
    } turns[] = {
        [2] = {true, false, false}, [3] = {true, true, false}, [4] = {false, true, false},
        [5] = {false, false, true}, [6] = {false, true, true}, [7] = {true, true, true},
        [8] = {true, false, true},
    };
    if (orientation_is_upright(raster->orientation)) {
        return true;
    }
    struct turn turn = turns[raster->orientation];
    size_t size = raster_pixel_bytes(raster);
    ptrdiff_t column = (ptrdiff_t)size * (turn.from_right ? -1 : 1);
    ptrdiff_t row = (ptrdiff_t)(size * raster->width) * (turn.from_bottom ? -1 : 1);
    struct route route = {
        .start = raster_row(raster, turn.from_bottom ? raster->height - 1 : 0) +
                 (turn.from_right ? (raster->width - 1) * size : 0),
        .across = turn.swaps_axes ? row : column,
        .down = turn.swaps_axes ? column : row,
    };

    struct raster upright = *raster;
    upright.width = turn.swaps_axes ? raster->height : raster->width;
    upright.height = turn.swaps_axes ? raster->width : raster->height;
    upright.orientation = 0;
    if (!raster_allocate(&upright, raster->samples.ledger, error)) {
        return false;
    }
    if (size == 3) {
        follow(route, &upright, 3);
    } else if (size == 1) {
        follow(route, &upright, 1);
    } else {
        follow(route, &upright, size);
    }
    buffer_destroy(&raster->samples);
    *raster = upright;
    return true;
}
