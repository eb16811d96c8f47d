/* Content picks an image's decoder, because real datasets have PNG files named .JPEG. */
#include "daemon/codecs/image.h"

#include "base/memory.h"

#include <string.h>

static const struct image_kind {
    const char *name;
    const char *magic;
    size_t offset;
    image_decoder *decode; /* NULL if the kind is known only so that it can be named */
} kinds[] = {
    {"JPEG", "\xff\xd8\xff", 0, image_from_jpeg},
    {"PNG", "\x89PNG", 0, NULL},
    {"WebP", "WEBP", 8, NULL},
    {"GIF", "GIF8", 0, NULL},
    {"TIFF", "II*", 0, NULL},
    {"BMP", "BM", 0, NULL},
};

static const struct image_kind *kind_of(const struct buffer *file)
{
    for (const struct image_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        size_t length = strlen(kind->magic);
        if (file->size >= kind->offset + length &&
            !memcmp(file->data + kind->offset, kind->magic, length)) {
            return kind;
        }
    }
    return NULL;
}

bool image_is_recognized(const uint8_t *head, uint64_t size)
{
    return kind_of(&(struct buffer){.data = (uint8_t *)head, .size = size}) != NULL;
}

bool image_native_shape(const struct buffer *file, struct shape *shape, struct error *error)
{
    return fail(error, ERROR_DATA, "JPEG is read only as RGB");
}

bool codec_image(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    if (!payload->buffer.size) {
        return fail(error, ERROR_DATA, "the file is empty; replace or remove it");
    }
    const struct image_kind *kind = kind_of(&payload->buffer);
    if (!kind) {
        return fail(error, ERROR_DATA, "the file is not a JPEG image; replace or remove it");
    }
    if (!kind->decode) {
        return fail(error, ERROR_DATA, "the file is a %s image, and only JPEG is read; convert it",
                    kind->name);
    }
    return kind->decode(payload, error);
}
