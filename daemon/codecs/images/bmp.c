/* BMP, from OS/2's first header to Windows' fifth. */
#include "base/size.h"
#include "daemon/codecs/images/image.h"

#include <assert.h>
#include <string.h>

enum {
    FILE_HEADER_BYTES = 14,
    CORE_HEADER_BYTES = 12, /* with sizes of 16 bits, and colours of three bytes */
    INFO_HEADER_BYTES = 40, /* masks follow it, or are the next part of a longer one */
    ALPHA_HEADER_BYTES = 56,
    LONGEST_HEADER_BYTES = 124,
};

enum compression {
    BMP_PLAIN = 0,
    BMP_RLE8 = 1,
    BMP_RLE4 = 2,
    BMP_BITFIELDS = 3,
    BMP_ALPHA_BITFIELDS = 6,
};

/* What a count of 0 means in run-length coding. Any other code is a number of literal pixels. */
enum escape {
    END_OF_ROW,
    END_OF_IMAGE,
    JUMP,
};

struct bitmap {
    const struct buffer *file;
    uint32_t header_bytes;
    uint32_t bits;
    uint32_t compression;
    uint32_t masks[4]; /* of red, green, blue and alpha */
    bool is_top_down;
    uint64_t offset; /* of the pixels */
};

static uint32_t read_number(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

/* OS/2's second header, which may stop early, has other meanings for the later compressions. */
static bool is_os2(uint32_t header_bytes)
{
    return header_bytes == 16 || header_bytes == 64;
}

bool image_is_bmp(const uint8_t *head, uint64_t size)
{
    uint32_t bytes = size >= FILE_HEADER_BYTES + 4 ? read_number(head + FILE_HEADER_BYTES, 4) : 0;
    return bytes == CORE_HEADER_BYTES || is_os2(bytes) || bytes == INFO_HEADER_BYTES ||
           bytes == 52 || bytes == ALPHA_HEADER_BYTES || bytes == 108 ||
           bytes == LONGEST_HEADER_BYTES;
}

static bool has_masks(const struct bitmap *bitmap)
{
    return bitmap->compression == BMP_BITFIELDS || bitmap->compression == BMP_ALPHA_BITFIELDS;
}

static bool is_supported(const struct bitmap *bitmap)
{
    uint32_t bits = bitmap->bits;
    bool is_direct = bits == 16 || bits == 24 || bits == 32;
    switch (bitmap->compression) {
    case BMP_PLAIN:
        return is_direct || bits == 1 || bits == 2 || bits == 4 || bits == 8;
    case BMP_RLE8:
        return bits == 8;
    case BMP_RLE4:
        return bits == 4;
    default:
        return has_masks(bitmap) && is_direct && bitmap->header_bytes >= INFO_HEADER_BYTES &&
               !is_os2(bitmap->header_bytes);
    }
}

/* `*end` is where the header ends, and moves past masks that follow it. */
static bool read_masks(struct bitmap *bitmap, uint64_t *end, struct error *error)
{
    uint32_t *masks = bitmap->masks;
    if (has_masks(bitmap)) {
        bool has_alpha = bitmap->header_bytes >= ALPHA_HEADER_BYTES ||
                         bitmap->compression == BMP_ALPHA_BITFIELDS;
        size_t bytes = (has_alpha ? 4 : 3) * sizeof *masks;
        *end = MAX(*end, FILE_HEADER_BYTES + INFO_HEADER_BYTES + bytes);
        if (*end > bitmap->file->size) {
            return image_fail_in_header(error, "BMP");
        }
        memcpy(masks, bitmap->file->data + FILE_HEADER_BYTES + INFO_HEADER_BYTES, bytes);
    }
    if (!(masks[0] | masks[1] | masks[2])) {
        unsigned width = bitmap->bits == 16 ? 5 : 8;
        masks[2] = (1U << width) - 1;
        masks[1] = masks[2] << width;
        masks[0] = masks[1] << width;
        masks[3] = has_masks(bitmap) ? 0xff000000 : 0;
    }
    /* Writers leave a mask for alpha even where a pixel has no such bits. */
    masks[3] &= UINT32_MAX >> (32 - bitmap->bits);
    for (size_t channel = 0; channel < 4; channel++) {
        uint32_t mask = masks[channel];
        if ((mask + (mask & -mask)) & mask) {
            return image_fail_damaged(error, "BMP", "the bits of a colour are not side by side");
        }
    }
    return true;
}

/* `*end` is where the header ends, and moves past the palette. */
static bool read_palette(const struct bitmap *bitmap, uint32_t used, uint64_t *end,
                         struct raster *raster, struct error *error)
{
    uint64_t entry_bytes = bitmap->header_bytes == CORE_HEADER_BYTES ? 3 : 4;
    uint64_t count = used ? used : 1U << bitmap->bits;
    /* A short palette need not say that it is. */
    if (bitmap->offset > *end) {
        count = MIN(count, (bitmap->offset - *end) / entry_bytes);
    }
    const uint8_t *entry = bitmap->file->data + *end;
    *end += count * entry_bytes;
    if (*end > bitmap->file->size) {
        return image_fail_in_header(error, "BMP");
    }
    for (size_t index = 0; index < MIN(count, PALETTE_SIZE); index++, entry += entry_bytes) {
        for (size_t channel = 0; channel < 3; channel++) {
            raster->palette[index][channel] = entry[2 - channel];
        }
    }
    return true;
}

static bool read_header(struct bitmap *bitmap, struct raster *raster, struct error *error)
{
    const struct buffer *file = bitmap->file;
    if (file->size < FILE_HEADER_BYTES + CORE_HEADER_BYTES) {
        return image_fail_in_header(error, "BMP");
    }
    if (!image_is_bmp(file->data, file->size)) {
        return image_fail_damaged(error, "BMP", "its header is of no known version");
    }
    bitmap->offset = read_number(file->data + 10, 4);
    bitmap->header_bytes = read_number(file->data + FILE_HEADER_BYTES, 4);
    uint64_t end = FILE_HEADER_BYTES + bitmap->header_bytes;
    if (end > file->size) {
        return image_fail_in_header(error, "BMP");
    }

    /* What a shorter header leaves out is 0. */
    uint8_t header[LONGEST_HEADER_BYTES] = {0};
    memcpy(header, file->data + FILE_HEADER_BYTES, bitmap->header_bytes);
    size_t side_bytes = bitmap->header_bytes == CORE_HEADER_BYTES ? 2 : 4;
    uint32_t height = read_number(header + 4 + side_bytes, side_bytes);
    bitmap->is_top_down = height > INT32_MAX;
    bitmap->bits = read_number(header + 6 + 2 * side_bytes, 2);
    bitmap->compression = read_number(header + 16, 4);
    if (!is_supported(bitmap)) {
        return fail(error, ERROR_DATA,
                    "the BMP has %u bits a pixel and compression %u, which is not read; convert it "
                    "to PNG",
                    bitmap->bits, bitmap->compression);
    }

    bool has_palette = bitmap->bits <= 8;
    if (!(has_palette ? read_palette(bitmap, read_number(header + 32, 4), &end, raster, error)
                      : read_masks(bitmap, &end, error))) {
        return false;
    }
    /* Some writers leave the offset 0, or forget the palette in it. */
    bitmap->offset = MAX(bitmap->offset, end);
    raster->width = read_number(header + 4, side_bytes);
    raster->height = bitmap->is_top_down ? -height : height;
    raster->channels = has_palette ? 1 : 3U + (bitmap->masks[3] != 0);
    raster->dtype = DTYPE_UINT8;
    raster->colours = has_palette ? COLOURS_PALETTE : COLOURS_RGB;
    return true;
}

static uint8_t *target_row(const struct bitmap *bitmap, const struct raster *raster, size_t row)
{
    return raster_row(raster, bitmap->is_top_down ? row : raster->height - 1 - row);
}

/* ---- Plain rows ---- */

static void unpack_channel(const struct bitmap *bitmap, const uint8_t *source, uint32_t mask,
                           const struct raster *raster, uint8_t *target)
{
    size_t width = raster->width;
    size_t channels = raster->channels;
    size_t step = bitmap->bits / 8;
    unsigned shift = mask ? (unsigned)__builtin_ctz(mask) : 0;
    uint32_t largest = mask >> shift;
    if (largest == UINT8_MAX && shift % 8 == 0 && shift < bitmap->bits) {
        for (size_t x = 0; x < width; x++) {
            target[x * channels] = source[x * step + shift / 8];
        }
        return;
    }
    for (size_t x = 0; x < width; x++) {
        uint32_t pixel =
            step == 2 ? read_number(source + 2 * x, 2) : read_number(source + step * x, step);
        uint64_t level = (pixel & mask) >> shift;
        target[x * channels] = (uint8_t)(largest ? level * UINT8_MAX / largest : 0);
    }
}

static void unpack_row(const struct bitmap *bitmap, const uint8_t *source,
                       const struct raster *raster, uint8_t *target)
{
    if (bitmap->bits == 8) {
        memcpy(target, source, raster->width);
    } else if (bitmap->bits < 8) {
        for (size_t x = 0; x < raster->width; x++) {
            target[x] = (uint8_t)packed_sample(source, x, bitmap->bits);
        }
    } else {
        for (size_t channel = 0; channel < raster->channels; channel++) {
            unpack_channel(bitmap, source, bitmap->masks[channel], raster, target + channel);
        }
    }
}

static bool read_rows(const struct bitmap *bitmap, struct raster *raster, struct error *error)
{
    const struct buffer *file = bitmap->file;
    uint64_t row_bytes = divide_up((uint64_t)raster->width * bitmap->bits, 8);
    uint64_t stride = round_up(row_bytes, 4);
    assert(stride > 0);
    /* The last row's padding may be missing. */
    uint64_t rows = (file->size - MIN(bitmap->offset, file->size) + stride - row_bytes) / stride;
    if (rows < raster->height) {
        return image_fail_at_row(error, "BMP", rows, raster->height);
    }
    if (!raster_allocate(raster, file->ledger, error)) {
        return false;
    }
    for (size_t row = 0; row < raster->height; row++) {
        unpack_row(bitmap, file->data + bitmap->offset + row * stride, raster,
                   target_row(bitmap, raster, row));
    }
    return true;
}

/* ---- Run lengths ---- */

struct pen {
    uint64_t x;
    uint64_t row;
};

/* A run repeats the pixels of one byte. What passes the row's end is padding. */
static void draw(const struct bitmap *bitmap, const struct raster *raster, struct pen *pen,
                 const uint8_t *source, size_t count, bool is_run)
{
    uint8_t *target = target_row(bitmap, raster, pen->row);
    size_t index_mask = is_run ? 8 / bitmap->bits - 1 : SIZE_MAX;
    for (size_t index = 0; index < count && pen->x < raster->width; index++) {
        target[pen->x++] = (uint8_t)packed_sample(source, index & index_mask, bitmap->bits);
    }
}

static uint64_t command_bytes(const struct bitmap *bitmap, const uint8_t *command)
{
    if (command[0] || command[1] < JUMP) {
        return 2;
    }
    return command[1] == JUMP ? 4 : 2 + divide_up((uint64_t)command[1] * bitmap->bits, 8);
}

static bool read_runs(const struct bitmap *bitmap, struct raster *raster, struct error *error)
{
    const struct buffer *file = bitmap->file;
    if (!raster_allocate(raster, file->ledger, error)) {
        return false;
    }
    /* Pixels that are jumped over have the first colour. */
    memset(raster->samples.data, 0, raster->samples.size);
    struct pen pen = {0};
    uint64_t place = bitmap->offset;
    while (pen.row + (pen.x >= raster->width) < raster->height) {
        if (place + 2 > file->size ||
            place + command_bytes(bitmap, file->data + place) > file->size) {
            return image_fail_at_row(error, "BMP", pen.row, raster->height);
        }
        const uint8_t *command = file->data + place;
        place += round_up(command_bytes(bitmap, command), 2);
        if (command[0]) {
            draw(bitmap, raster, &pen, command + 1, command[0], true);
        } else if (command[1] == END_OF_ROW) {
            pen = (struct pen){0, pen.row + 1};
        } else if (command[1] == END_OF_IMAGE) {
            break;
        } else if (command[1] == JUMP) {
            pen = (struct pen){pen.x + command[2], pen.row + command[3]};
        } else {
            draw(bitmap, raster, &pen, command + 2, command[1], false);
        }
    }
    return true;
}

bool image_from_bmp(const struct image_request *request, struct raster *raster, struct error *error)
{
    struct bitmap bitmap = {.file = request->file};
    if (!read_header(&bitmap, raster, error) || !raster_check(raster, error)) {
        return false;
    }
    if (!request->wants_samples) {
        return true;
    }
    bool has_runs = bitmap.compression == BMP_RLE8 || bitmap.compression == BMP_RLE4;
    return has_runs ? read_runs(&bitmap, raster, error) : read_rows(&bitmap, raster, error);
}
