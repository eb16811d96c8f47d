/* From any raster to 8-bit RGB or gray. Each step rounds as Pillow's does. */
#include "base/size.h"
#include "daemon/codecs/images/raster.h"
#include "kernels/element.h"

#include <math.h>
#include <string.h>

static size_t count_pixels(const struct raster *raster)
{
    return (size_t)raster->width * raster->height;
}

/* ---- To 8 bits, in place ---- */

static uint8_t scale(unsigned value, unsigned brightest)
{
    return (uint8_t)lrint((double)MIN(value, brightest) / brightest * UINT8_MAX);
}

static void scale_bytes(uint8_t *samples, size_t count, unsigned brightest)
{
    uint8_t levels[UINT8_MAX + 1];
    for (unsigned value = 0; value <= UINT8_MAX; value++) {
        levels[value] = scale(value, brightest);
    }
    for (size_t index = 0; index < count; index++) {
        samples[index] = levels[samples[index]];
    }
}

static void scale_words(uint8_t *samples, size_t count, unsigned brightest)
{
    const uint16_t *words = (const uint16_t *)samples;
    for (size_t index = 0; index < count; index++) {
        samples[index] = brightest ? scale(words[index], brightest) : (uint8_t)(words[index] >> 8);
    }
}

/*
 * These types have no agreed white. Pillow clips them, so it is followed only if nothing is lost.
 */
static bool narrow_numbers(uint8_t *samples, size_t count, enum dtype dtype, struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        double number = load_double(dtype, samples + index * dtypes[dtype].size, 0);
        if (!(number >= 0 && number <= UINT8_MAX && number == (uint8_t)number)) {
            return fail(error, ERROR_DATA,
                        "the image holds %s numbers that 8 bits cannot; pass mode=\"native\"",
                        dtypes[dtype].name);
        }
        samples[index] = (uint8_t)number;
    }
    return true;
}

static bool narrow(struct raster *raster, struct error *error)
{
    uint8_t *samples = raster->samples.data;
    size_t count = count_pixels(raster) * raster->channels;
    if (raster->dtype == DTYPE_UINT16) {
        scale_words(samples, count, raster->brightest);
    } else if (raster->dtype != DTYPE_UINT8) {
        if (!narrow_numbers(samples, count, raster->dtype, error)) {
            return false;
        }
    } else if (raster->brightest && raster->brightest != UINT8_MAX) {
        scale_bytes(samples, count, raster->brightest);
    }
    raster->dtype = DTYPE_UINT8;
    raster->samples.size = count;
    return true;
}

/* ---- To plain colours in the first channels, in place ---- */

static void divide_by_alpha(const struct raster *raster)
{
    size_t colours = raster->colours == COLOURS_RGB ? 3 : 1;
    size_t step = raster->channels;
    uint8_t *end = raster->samples.data + raster->samples.size;
    for (uint8_t *pixel = raster->samples.data; pixel < end; pixel += step) {
        unsigned alpha = pixel[colours];
        for (size_t channel = 0; channel < colours; channel++) {
            pixel[channel] = (uint8_t)(alpha ? MIN(255U * pixel[channel] / alpha, 255) : 0);
        }
    }
}

static void make_positive(const struct raster *raster)
{
    uint8_t *end = raster->samples.data + raster->samples.size;
    for (uint8_t *sample = raster->samples.data; sample < end; sample++) {
        *sample = (uint8_t)(UINT8_MAX - *sample);
    }
}

static void mix_inks(struct raster *raster)
{
    size_t step = raster->channels;
    uint8_t *end = raster->samples.data + raster->samples.size;
    for (uint8_t *pixel = raster->samples.data; pixel < end; pixel += step) {
        unsigned light = 255U - pixel[3];
        for (size_t channel = 0; channel < 3; channel++) {
            pixel[channel] = (uint8_t)(light - (pixel[channel] * light + 127) / 255);
        }
    }
    raster->colours = COLOURS_RGB;
}

/* ---- To the mode's channels ---- */

/* ITU-R 601, in 16 bits. */
static uint8_t luma(const uint8_t *rgb)
{
    return (uint8_t)((19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + 0x8000) >> 16);
}

static void write_gray(const struct raster *raster, uint8_t *gray)
{
    const uint8_t *pixel = raster->samples.data;
    size_t step = raster->channels;
    size_t count = count_pixels(raster);
    enum colours colours = raster->colours;
    for (size_t index = 0; index < count; index++, pixel += step) {
        if (colours == COLOURS_GRAY) {
            gray[index] = *pixel;
        } else {
            gray[index] = luma(colours == COLOURS_PALETTE ? raster->palette[*pixel] : pixel);
        }
    }
}

static void write_rgb(const struct raster *raster, uint8_t *rgb)
{
    const uint8_t *pixel = raster->samples.data;
    size_t step = raster->channels;
    size_t count = count_pixels(raster);
    enum colours colours = raster->colours;
    for (size_t index = 0; index < count; index++, pixel += step) {
        if (colours == COLOURS_GRAY) {
            memset(rgb + 3 * index, *pixel, 3);
        } else {
            memcpy(rgb + 3 * index, colours == COLOURS_PALETTE ? raster->palette[*pixel] : pixel,
                   3);
        }
    }
}

bool raster_convert(struct raster *raster, enum image_mode mode, struct error *error)
{
    if (raster->colours == COLOURS_UNKNOWN) {
        return fail(error, ERROR_DATA,
                    "the image's %u channels of %s are not gray, RGB or CMYK; pass mode=\"native\"",
                    raster->channels, dtypes[raster->dtype].name);
    }
    if (!narrow(raster, error)) {
        return false;
    }
    if (raster->is_premultiplied) {
        divide_by_alpha(raster);
    }
    if (raster->is_negative) {
        make_positive(raster);
    }
    if (raster->colours == COLOURS_CMYK) {
        mix_inks(raster);
    }

    enum colours colours = mode == IMAGE_GRAY ? COLOURS_GRAY : COLOURS_RGB;
    uint32_t channels = mode == IMAGE_GRAY ? 1 : 3;
    if (raster->colours == colours && raster->channels == channels) {
        return true;
    }
    struct buffer converted;
    if (!buffer_create(&converted, raster->samples.ledger, count_pixels(raster) * channels,
                       error)) {
        return false;
    }
    (mode == IMAGE_GRAY ? write_gray : write_rgb)(raster, converted.data);
    buffer_replace(&raster->samples, &converted);
    raster->colours = colours;
    raster->channels = channels;
    return true;
}
