/* Content picks an image's decoder, because real datasets have PNG files named .JPEG. */
#include "daemon/codecs/images/image.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

/* The last byte of a GIF's header is a ratio that writers leave 0. */
static bool is_gif(const uint8_t *head, uint64_t size)
{
    return size > 12 && head[12] == 0;
}

/* The length of a box comes before the brand, and is small. */
static bool is_box(const uint8_t *head, uint64_t size)
{
    return head[0] == 0;
}

static bool is_riff(const uint8_t *head, uint64_t size)
{
    return !memcmp(head, "RIFF", 4);
}

/*
 * Two bytes are enough to name a file that should be an image, but raw numbers may have them too.
 */
static bool is_never_sure(const uint8_t *head, uint64_t size)
{
    return false;
}

#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct image_kind {
    const char *name; /* for a refusal */
    size_t offset;
    const char *magic;
    size_t length;
    image_decoder *decode; /* NULL if the kind is known only so that it can be named */
    /* For bytes that need not be an image at all, where the magic alone could be chance. */
    bool (*confirm)(const uint8_t *head, uint64_t size);
} kinds[] = {
    {"a JPEG", MAGIC(0, "\xff\xd8\xff"), image_from_jpeg, NULL},
    {"a PNG", MAGIC(0, "\x89PNG"), image_from_png, NULL},
    {"a TIFF", MAGIC(0, "II*\0"), image_from_tiff, NULL},
    {"a TIFF", MAGIC(0, "MM\0*"), image_from_tiff, NULL},
    {"a TIFF", MAGIC(0, "II+\0"), image_from_tiff, NULL},
    {"a TIFF", MAGIC(0, "MM\0+"), image_from_tiff, NULL},
    {"a BMP", MAGIC(0, "BM"), image_from_bmp, image_is_bmp},
    {"a PBM", MAGIC(0, "P1"), image_from_pnm, image_is_pnm},
    {"a PGM", MAGIC(0, "P2"), image_from_pnm, image_is_pnm},
    {"a PPM", MAGIC(0, "P3"), image_from_pnm, image_is_pnm},
    {"a PBM", MAGIC(0, "P4"), image_from_pnm, image_is_pnm},
    {"a PGM", MAGIC(0, "P5"), image_from_pnm, image_is_pnm},
    {"a PPM", MAGIC(0, "P6"), image_from_pnm, image_is_pnm},
    {"a WebP", MAGIC(8, "WEBP"), image_from_webp, is_riff},
    {"a GIF", MAGIC(0, "GIF8"), NULL, is_gif},
    {"an AVIF", MAGIC(4, "ftypavi"), NULL, is_box},
    {"a HEIC", MAGIC(4, "ftyphei"), NULL, is_box},
    {"a HEIC", MAGIC(4, "ftyphev"), NULL, is_box},
    {"a HEIC or AVIF", MAGIC(4, "ftypmif1"), NULL, is_box},
    {"a HEIC or AVIF", MAGIC(4, "ftypmsf1"), NULL, is_box},
    {"a JPEG XL", MAGIC(4, "JXL \r\n"), NULL, is_box},
    {"a JPEG XL", MAGIC(0, "\xff\x0a"), NULL, is_never_sure},
    {"a JPEG 2000", MAGIC(4, "jP  \r\n"), NULL, is_box},
};

static const struct image_kind *kind_of(const uint8_t *head, uint64_t size)
{
    for (const struct image_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (size >= kind->offset + kind->length &&
            !memcmp(head + kind->offset, kind->magic, kind->length)) {
            return kind;
        }
    }
    return NULL;
}

bool image_is_recognized(const uint8_t *head, uint64_t size)
{
    const struct image_kind *kind = kind_of(head, size);
    return kind && (!kind->confirm || kind->confirm(head, size));
}

static image_decoder *choose_decoder(const struct buffer *file, struct error *error)
{
    const struct image_kind *kind = kind_of(file->data, file->size);
    if (!file->size) {
        error_set(error, ERROR_DATA, "the file is empty; replace or remove it");
    } else if (!kind) {
        error_set(
            error, ERROR_DATA,
            "the file is not a JPEG, PNG, WebP, BMP, TIFF or PNM image; replace or remove it");
    } else if (!kind->decode) {
        error_set(error, ERROR_DATA,
                  "the file is %s image, which is not read; convert it to PNG or JPEG", kind->name);
    }
    return kind ? kind->decode : NULL;
}

static struct shape native_shape(const struct raster *raster)
{
    if (raster->channels == 1) {
        return (struct shape){raster->dtype, 2, {SIZE_VARIES, SIZE_VARIES}};
    }
    return (struct shape){raster->dtype, 3, {SIZE_VARIES, SIZE_VARIES, raster->channels}};
}

bool image_native_shape(const struct buffer *file, struct shape *shape, struct error *error)
{
    image_decoder *decode = choose_decoder(file, error);
    struct image_request request = {.file = file, .wants_alpha = true};
    struct raster raster = {0};
    if (!decode || !decode(&request, &raster, error)) {
        return false;
    }
    *shape = native_shape(&raster);
    return true;
}

static bool check_native(const struct raster *raster, const struct shape *field,
                         struct error *error)
{
    struct shape own = native_shape(raster);
    if (shape_equal(&own, field)) {
        return true;
    }
    return fail(error, ERROR_DATA,
                "the image is %s %s, but the first is %s %s, and mode=\"native\" needs all alike; "
                "pass mode=\"rgb\" or mode=\"gray\", or convert the file",
                dtypes[own.dtype].name, shape_text(&own).text, dtypes[field->dtype].name,
                shape_text(field).text);
}

bool codec_image(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    image_decoder *decode = choose_decoder(&payload->buffer, error);
    if (!decode) {
        return false;
    }
    if (decode == image_from_jpeg && image_index_jpeg(encoding, payload)) {
        return true;
    }

    bool is_native = encoding->mode == IMAGE_NATIVE;
    struct image_request request = {
        .file = &payload->buffer,
        .wants_samples = true,
        .wants_alpha = is_native,
        .wants_orientation = encoding->applies_exif,
    };
    struct raster raster = {0};
    bool is_done = decode(&request, &raster, error) &&
                   (is_native ? check_native(&raster, &encoding->shape, error)
                              : raster_convert(&raster, encoding->mode, error)) &&
                   raster_orient(&raster, error);
    if (is_done) {
        payload->picture = (struct picture){
            .width = raster.width, .height = raster.height, .form = PICTURE_PIXELS};
        buffer_replace(&payload->buffer, &raster.samples);
    }
    buffer_destroy(&raster.samples);
    return is_done;
}

bool image_fail_damaged(struct error *error, const char *kind, const char *cause)
{
    return fail(error, ERROR_DATA,
                "the %s data is damaged or unsupported (%s); replace or remove the file", kind,
                cause);
}

bool image_fail_in_header(struct error *error, const char *kind)
{
    return fail(error, ERROR_DATA, "%s data ends within its header; replace or remove the file",
                kind);
}

bool image_fail_at_row(struct error *error, const char *kind, uint64_t row, uint32_t height)
{
    return fail(error, ERROR_DATA,
                "%s data ends at row %" PRIu64 " of %u; replace or remove the file", kind, row,
                height);
}
