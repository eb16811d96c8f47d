/* Netpbm's PBM, PGM and PPM, as text (P1 to P3) and binary (P4 to P6). */
#include "base/size.h"
#include "daemon/codecs/images/image.h"

#include <ctype.h>
#include <string.h>

enum {
    DIGITS_MAX = 9,
    /* So much of what follows a header is looked at, to tell pixels from prose. */
    EVIDENCE_BYTES = 256,
};

struct cursor {
    const uint8_t *next;
    const uint8_t *end;
};

struct header {
    bool is_text;
    bool is_bilevel;
    uint32_t channels;
    uint32_t width;
    uint32_t height;
    uint32_t brightest;
};

static uint64_t bytes_left(const struct cursor *cursor)
{
    return (uint64_t)(cursor->end - cursor->next);
}

/* Stops at the end of the comment's line. */
static void skip_comment(struct cursor *cursor)
{
    if (bytes_left(cursor) && *cursor->next == '#') {
        while (bytes_left(cursor) && *cursor->next != '\n' && *cursor->next != '\r') {
            cursor->next++;
        }
    }
}

static void skip_blanks(struct cursor *cursor)
{
    skip_comment(cursor);
    while (bytes_left(cursor) && isspace(*cursor->next)) {
        cursor->next++;
        skip_comment(cursor);
    }
}

static bool is_at_blank(const struct cursor *cursor)
{
    return !bytes_left(cursor) || isspace(*cursor->next) || *cursor->next == '#';
}

/* A bilevel image's pixels need no blanks between them, so they are `is_one_digit`. */
static bool read_number(struct cursor *cursor, bool is_one_digit, uint32_t *number)
{
    skip_blanks(cursor);
    int digits = 0;
    *number = 0;
    while (digits < (is_one_digit ? 1 : DIGITS_MAX) && bytes_left(cursor) &&
           isdigit(*cursor->next)) {
        *number = 10 * *number + (*cursor->next++ - (uint32_t)'0');
        digits++;
    }
    return digits > 0 && (is_one_digit || is_at_blank(cursor));
}

/* The first two bytes are known to be one of the six magic numbers. */
static bool read_header(struct cursor *cursor, struct header *header)
{
    int kind = cursor->next[1] - '1';
    *header = (struct header){
        .is_text = kind < 3,
        .is_bilevel = kind % 3 == 0,
        .channels = kind % 3 == 2 ? 3 : 1,
        .brightest = 1,
    };
    cursor->next += 2;
    if (!is_at_blank(cursor) || !read_number(cursor, false, &header->width) ||
        !read_number(cursor, false, &header->height) ||
        !(header->is_bilevel || read_number(cursor, false, &header->brightest))) {
        return false;
    }
    skip_comment(cursor);
    if (!bytes_left(cursor)) {
        return false;
    }
    cursor->next++;
    return header->brightest > 0 && header->brightest <= UINT16_MAX;
}

static uint64_t binary_row_bytes(const struct header *header)
{
    uint64_t samples = (uint64_t)header->width * header->channels;
    return header->is_bilevel ? divide_up(samples, 8) : samples << (header->brightest > UINT8_MAX);
}

/* ---- Telling it from text ---- */

static bool has_text_samples(struct cursor cursor, const struct header *header)
{
    uint64_t count = (uint64_t)header->width * header->height * header->channels;
    for (uint64_t index = 0; index < MIN(count, EVIDENCE_BYTES); index++) {
        uint32_t sample;
        if (!read_number(&cursor, header->is_bilevel, &sample)) {
            return index > 0 && !bytes_left(&cursor);
        }
        if (sample > header->brightest) {
            return false;
        }
    }
    return true;
}

/*
 * Mid-gray pixels are letters too, but then the header is as programs write it, or the size fits.
 */
static bool has_binary_samples(struct cursor cursor, const struct header *header)
{
    for (size_t index = 0; index < MIN(bytes_left(&cursor), EVIDENCE_BYTES); index++) {
        uint8_t byte = cursor.next[index];
        if ((byte < ' ' && !isspace(byte)) || byte >= 0xf8) {
            return true;
        }
    }
    bool is_usual = header->brightest == UINT8_MAX || header->brightest == UINT16_MAX;
    return (is_usual && cursor.next[-1] == '\n') ||
           bytes_left(&cursor) == binary_row_bytes(header) * header->height;
}

bool image_is_pnm(const uint8_t *head, uint64_t size)
{
    struct cursor cursor = {head, head + size};
    struct header header;
    if (!read_header(&cursor, &header)) {
        /* Nothing but comments can make a header longer than a file's head. */
        return !bytes_left(&cursor) && size > EVIDENCE_BYTES;
    }
    if (!header.width || !header.height) {
        return false;
    }
    return header.is_text ? has_text_samples(cursor, &header) : has_binary_samples(cursor, &header);
}

/* ---- Samples. In a bilevel file 1 is black; it becomes 0, as in every other kind. ---- */

static bool read_text(struct cursor *cursor, const struct header *header,
                      const struct raster *raster, struct error *error)
{
    size_t row_samples = (size_t)raster->width * raster->channels;
    for (size_t index = 0; index < row_samples * raster->height; index++) {
        uint32_t sample;
        if (!read_number(cursor, header->is_bilevel, &sample)) {
            return bytes_left(cursor)
                       ? image_fail_damaged(error, "PNM", "a sample is not a number")
                       : image_fail_at_row(error, "PNM", index / row_samples, raster->height);
        }
        if (sample > header->brightest) {
            return image_fail_damaged(error, "PNM", "a sample is above the header's maximum");
        }
        if (raster->dtype == DTYPE_UINT16) {
            ((uint16_t *)raster->samples.data)[index] = (uint16_t)sample;
        } else {
            raster->samples.data[index] = (uint8_t)(sample ^ header->is_bilevel);
        }
    }
    return true;
}

static void read_binary(const uint8_t *source, const struct header *header,
                        const struct raster *raster)
{
    const struct buffer *samples = &raster->samples;
    if (header->is_bilevel) {
        for (size_t row = 0; row < raster->height; row++, source += binary_row_bytes(header)) {
            uint8_t *target = raster_row(raster, row);
            for (size_t x = 0; x < header->width; x++) {
                target[x] = !packed_sample(source, x, 1);
            }
        }
    } else if (raster->dtype == DTYPE_UINT16) {
        uint16_t *words = (uint16_t *)samples->data;
        for (size_t index = 0; index < samples->size / 2; index++) {
            words[index] = (uint16_t)(source[2 * index] << 8 | source[2 * index + 1]);
        }
    } else {
        memcpy(samples->data, source, samples->size);
    }
}

bool image_from_pnm(const struct image_request *request, struct raster *raster, struct error *error)
{
    const struct buffer *file = request->file;
    struct cursor cursor = {file->data, file->data + file->size};
    struct header header;
    if (!read_header(&cursor, &header)) {
        return bytes_left(&cursor) ? image_fail_damaged(error, "PNM", "its header is not valid")
                                   : image_fail_in_header(error, "PNM");
    }
    raster->width = header.width;
    raster->height = header.height;
    raster->channels = header.channels;
    raster->dtype = header.brightest > UINT8_MAX ? DTYPE_UINT16 : DTYPE_UINT8;
    raster->colours = header.channels == 3 ? COLOURS_RGB : COLOURS_GRAY;
    raster->brightest = (uint16_t)header.brightest;
    if (!raster_check(raster, error)) {
        return false;
    }
    if (!request->wants_samples) {
        return true;
    }
    if (header.is_text) {
        return raster_allocate(raster, file->ledger, error) &&
               read_text(&cursor, &header, raster, error);
    }

    uint64_t row_bytes = binary_row_bytes(&header);
    /* A header that was written as text on Windows ends in two bytes, not one. */
    if (bytes_left(&cursor) == row_bytes * header.height + 1 &&
        !memcmp(cursor.next - 1, "\r\n", 2)) {
        cursor.next++;
    }
    if (bytes_left(&cursor) < row_bytes * header.height) {
        return image_fail_at_row(error, "PNM", bytes_left(&cursor) / row_bytes, header.height);
    }
    if (!raster_allocate(raster, file->ledger, error)) {
        return false;
    }
    read_binary(cursor.next, &header, raster);
    return true;
}
