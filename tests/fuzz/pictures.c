/* Fuzzes the image decoders, and the kernels on what the JPEG indexer makes. */
#include "tests/fuzz/files.h"
#include "tests/fuzz/mend.h"
#include "tests/fuzz/verdict.h"
#include "tests/unit/jpeg_fixture.h"

#include <zlib.h>

enum {
    DECODED_PIXELS_MAX = 256 * 1024 /* more would only be slower */
};

static const struct shape rgb = {DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, 3}};
static const struct shape gray = {DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, 1}};

static void begin(const uint8_t *bytes, size_t size)
{
    error = (struct error){0};
    payload = (struct payload){.buffer = copy_of(bytes, size), .rows = 1};
}

static void end(void)
{
    buffer_destroy(&payload.buffer);
    assert(ledger.used == 0);
}

/* It goes by the input alone, so that a fault can be played again. */
static struct box box_for(const struct picture *picture, uint32_t hash)
{
    const uint32_t x = (hash & 0xff) * picture->width / 256;
    const uint32_t y = (hash >> 8 & 0xff) * picture->height / 256;
    const uint32_t width = 1 + (hash >> 16 & 0xff) * (picture->width - x) / 256;
    const uint32_t height = 1 + (hash >> 24) * (picture->height - y) / 256;
    return (struct box){(int32_t)x, (int32_t)y, (int32_t)width, (int32_t)height};
}

static void check_crop(job_decoder *decode, const struct jpeg_job *whole, struct box box)
{
    const struct jpeg_job part = decode_box(decode, box);
    for (int32_t row = 0; row < box.height; row++) {
        assert(!memcmp(&part.pixels[row * part.area.width + box.x - part.area.x],
                       &whole->pixels[(box.y + row) * whole->area.width + box.x],
                       (size_t)box.width * sizeof *part.pixels));
    }
    free(part.pixels);
}

/* run_codec also holds the GPU's way of indexing to the CPU's. */
void play_jpeg(uint8_t *bytes, size_t size)
{
    const struct picture *picture = &payload.picture;
    begin(bytes, size);
    if (!run_codec()) {
        check_refusal(&error);
    } else if (picture->form != PICTURE_INDEXED_JPEG) {
        check_decoded(&rgb, &payload);
    } else if ((uint64_t)picture->width * picture->height <= DECODED_PIXELS_MAX) {
        const struct box box = box_for(picture, (uint32_t)crc32_z(0, bytes, size));
        const struct jpeg_job whole = decode_box(decode_as_host, whole_box(picture));
        check_crop(decode_as_host, &whole, box);
        check_crop(decode_trimmed, &whole, box);
        free(whole.pixels);
    }
    end();
}

static bool decode_image(const uint8_t *bytes, size_t size, enum image_mode mode, bool applies_exif)
{
    struct encoding encoding = {
        .shape = mode == IMAGE_GRAY ? gray : rgb,
        .mode = mode,
        .applies_exif = applies_exif,
    };
    begin(bytes, size);
    const bool is_decoded =
        (mode != IMAGE_NATIVE || image_native_shape(&payload.buffer, &encoding.shape, &error)) &&
        codec_image(&encoding, &payload, &error);
    if (is_decoded) {
        check_decoded(&encoding.shape, &payload);
    }
    assert(is_decoded || error.code != ERROR_NONE);
    end();
    return is_decoded;
}

/* A sound image of floats is refused in all modes but one. */
void play_image(uint8_t *bytes, size_t size)
{
    mend_pngs(bytes, size);
    bool is_decoded = false;
    for (enum image_mode mode = IMAGE_RGB; mode <= IMAGE_NATIVE; mode++) {
        is_decoded |= decode_image(bytes, size, mode, false);
        is_decoded |= decode_image(bytes, size, mode, true);
    }
    if (!is_decoded) {
        check_refusal(&error);
    }
}
