/* An image's samples as its file holds them, and what they mean. Every decoder makes one. */
#pragma once

#include "daemon/codecs/codec.h"

#include <stddef.h>

enum {
    IMAGE_PIXELS_MAX = 250 * 1000 * 1000,
    IMAGE_SIDE_MAX = 1000 * 1000, /* the libraries hold a few rows outside the ledger */
    IMAGE_CHANNELS_MAX = 4096,
    IMAGE_BYTES_MAX = 2000 * 1000 * 1000,
    PALETTE_SIZE = 256,
};

/* What the first channels are. Any further ones, such as alpha, play no part in a colour. */
enum colours {
    COLOURS_GRAY,
    COLOURS_PALETTE,
    COLOURS_RGB,
    COLOURS_CMYK,
    COLOURS_UNKNOWN, /* a satellite's bands, or a colour space that is not converted */
};

struct raster {
    uint32_t width;
    uint32_t height;
    uint32_t channels;
    enum dtype dtype;
    struct buffer samples; /* dense, in C order */

    enum colours colours;
    uint16_t brightest;    /* 0 if it is the type's largest value */
    bool is_negative;      /* 0 is white */
    bool is_premultiplied; /* by the channel after the colours */
    uint8_t palette[PALETTE_SIZE][3];
    unsigned orientation; /* as EXIF numbers them, or 0 */
};

static inline size_t raster_pixel_bytes(const struct raster *raster)
{
    return (size_t)raster->channels * dtypes[raster->dtype].size;
}

static inline uint8_t *raster_row(const struct raster *raster, size_t row)
{
    return raster->samples.data + row * raster->width * raster_pixel_bytes(raster);
}

/* Fails if the raster has no pixels or is past a limit. */
MUST_CHECK bool raster_check(const struct raster *raster, struct error *error);

/* Makes room for the samples of a checked raster. They are not zeroed. */
MUST_CHECK bool raster_allocate(struct raster *raster, struct ledger *ledger, struct error *error);

/* The number at `index` among those of up to 16 bits that are packed from each byte's top. */
static inline unsigned packed_sample(const uint8_t *packed, size_t index, unsigned bits)
{
    size_t end = (index + 1) * bits;
    unsigned window = 0;
    for (size_t byte = index * bits / 8; 8 * byte < end; byte++) {
        window = window << 8 | packed[byte];
    }
    return window >> (-end % 8) & ((1U << bits) - 1);
}

/* Makes it 8-bit RGB or gray, by Pillow's arithmetic. */
MUST_CHECK bool raster_convert(struct raster *raster, enum image_mode mode, struct error *error);

/* Turns and mirrors it as its orientation asks. */
MUST_CHECK bool raster_orient(struct raster *raster, struct error *error);
