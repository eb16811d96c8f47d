#include "daemon/formats/images.h"

#include "daemon/formats/rows.h"

enum {
    /* So many may be bad before a dataset's first good image. */
    PROBES_MAX = 16
};

bool images_add_field(struct catalog *catalog, struct error *error)
{
    for (size_t file = 0; !*catalog->root && file < catalog->source_count; file++) {
        const char *name = catalog_name(catalog, file);
        const struct format *format = format_suggested(name);
        if (format && format != &format_images) {
            return fail(error, ERROR_DATA,
                        "%s: it is named like %s, but the first of the files is %s", name,
                        format->description, format_images.description);
        }
    }
    struct field *field = catalog_add_field(catalog, "image", error);
    if (!field) {
        return false;
    }
    field->rows = catalog->source_count;
    field->layout = LAYOUT_FILES;
    field_make_images(field);
    return true;
}

static void set_encoding(struct field *field, const struct options *options,
                         const struct shape *shape)
{
    field->encoding.mode = options->mode;
    field->encoding.applies_exif = options->exif;
    field->encoding.shape = *shape;
    for (size_t index = 0; index < field->part_count; index++) {
        set_encoding(&field->parts[index], options, shape);
    }
}

/* Learns from one image what native pixels are, and how much larger they are than their files. */
static bool probe(const struct catalog *catalog, struct field *field, uint64_t row,
                  struct error *error)
{
    struct payload payload = {.rows = 1};
    struct shape shape = field->encoding.shape;
    bool is_sound = pieces_read((struct pieces){catalog, field, row, .end = row + 1},
                                catalog->watch->ledger, &payload.buffer, error) &&
                    (catalog->options.mode != IMAGE_NATIVE ||
                     image_native_shape(&payload.buffer, &shape, error));
    const uint64_t stored = payload.buffer.size;
    set_encoding(field, &catalog->options, &shape);

    struct error ignored;
    if (is_sound && rows_decode(catalog, field, row, &payload, &ignored) &&
        payload.picture.form == PICTURE_PIXELS) {
        field->expansion = (double)payload.buffer.size / (double)stored;
    }
    buffer_destroy(&payload.buffer);
    return is_sound;
}

bool images_settle(const struct catalog *catalog, struct field *field, struct error *error)
{
    const enum image_mode mode = catalog->options.mode;
    field->expansion = 1;
    field->encoding.shape.sizes[2] = mode == IMAGE_GRAY ? 1 : 3;
    if (probe(catalog, field, 0, error) || mode != IMAGE_NATIVE) {
        return true;
    }
    /* A want of memory must not pass the choice on to another image. */
    struct error later = *error;
    for (uint64_t row = 1; later.code != ERROR_MEMORY && row < MIN(field->rows, PROBES_MAX);
         row++) {
        if (probe(catalog, field, row, &later)) {
            return true;
        }
    }
    rows_blame(catalog, field, 0, catalog->root, error);
    return fail_within(error, "mode=\"native\" takes its type from the first image");
}

static bool recognizes(const struct source *source)
{
    return image_is_recognized(source->head, source->head_size);
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    return images_add_field(catalog, error);
}

const struct format format_images = {
    .name = "images",
    .description = "an image",
    /* All of torchvision's, decodable or not: an error on reading beats a sample lost unseen. */
    .endings = (const char *const[]){".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp",
                                     ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", NULL},
    .options = OPTIONS_OF_IMAGES | OPTION_CLASSES,
    .recognizes = recognizes,
    .scan = scan,
};
