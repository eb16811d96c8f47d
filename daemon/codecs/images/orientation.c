#include "daemon/codecs/images/orientation.h"

#include "base/size.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    ORIENTATION_TAG = 0x112,
    TYPE_SHORT = 3,
    TYPE_LONG = 4,
    ENTRY_BYTES = 12,
    /* The orientation comes early, before thumbnails and the history of edits. */
    PNG_TEXT_BYTES = 256 * 1024,
    PNG_TEXTS_MAX = 8,
};

struct span {
    const uint8_t *data;
    size_t size;
};

static bool skip_prefix(struct span *span, const char *prefix, size_t length)
{
    if (span->size < length || memcmp(span->data, prefix, length) != 0) {
        return false;
    }
    *span = (struct span){span->data + length, span->size - length};
    return true;
}

/* The prefix's final zero is part of it. */
#define SKIP_STRING(span, prefix) skip_prefix(span, prefix, sizeof(prefix))

static void skip_past(struct span *span, int byte)
{
    const uint8_t *found = memchr(span->data, byte, span->size);
    size_t length = found ? (size_t)(found - span->data) + 1 : span->size;
    *span = (struct span){span->data + length, span->size - length};
}

static uint32_t read_number(const uint8_t *bytes, size_t size, bool is_big_endian)
{
    uint32_t number = 0;
    for (size_t index = 0; index < size; index++) {
        number = number << 8 | bytes[is_big_endian ? index : size - 1 - index];
    }
    return number;
}

unsigned orientation_in_exif(const uint8_t *exif, size_t size)
{
    struct span tiff = {exif, size};
    while (SKIP_STRING(&tiff, "Exif\0")) {
        /* Some writers put JPEG's prefix in other files too, or twice. */
    }
    if (tiff.size < 8 || (memcmp(tiff.data, "II", 2) != 0 && memcmp(tiff.data, "MM", 2) != 0)) {
        return 0;
    }
    bool is_big = tiff.data[0] == 'M';
    size_t place = (size_t)read_number(tiff.data + 4, 4, is_big) + 2;
    size_t count = place <= tiff.size ? read_number(tiff.data + place - 2, 2, is_big) : 0;
    for (; count > 0 && place + ENTRY_BYTES <= tiff.size; count--, place += ENTRY_BYTES) {
        const uint8_t *entry = tiff.data + place;
        uint32_t type = read_number(entry + 2, 2, is_big);
        if (read_number(entry, 2, is_big) == ORIENTATION_TAG &&
            (type == TYPE_SHORT || type == TYPE_LONG)) {
            /* Even a 0 here overrules the XMP. */
            return MAX(read_number(entry + 8, type == TYPE_SHORT ? 2 : 4, is_big), 1);
        }
    }
    return 0;
}

unsigned orientation_in_xmp(const uint8_t *xmp, size_t size)
{
    static const char name[] = "tiff:Orientation";
    struct span rest = {xmp, size};
    const uint8_t *found;
    while (rest.size && (found = memmem(rest.data, rest.size, name, strlen(name)))) {
        rest.data = found + strlen(name);
        rest.size = size - (size_t)(rest.data - xmp);
        if ((skip_prefix(&rest, "=\"", 2) || skip_prefix(&rest, ">", 1)) && rest.size &&
            isdigit(*rest.data)) {
            return *rest.data - (unsigned)'0';
        }
    }
    return 0;
}

/* ---- JPEG ---- */

unsigned orientation_of_jpeg(const struct buffer *file)
{
    enum {
        FIRST_SEGMENT = 0xc0,
        FIRST_RESTART = 0xd0,
        START_OF_SCAN = 0xda,
        APPLICATION_1 = 0xe1,
    };
    unsigned by_exif = 0;
    unsigned by_xmp = 0;
    for (size_t place = 2; !by_exif && place + 4 <= file->size;) {
        const uint8_t *bytes = file->data + place;
        uint8_t marker = bytes[1];
        /* Decoders pass over fill, stray bytes and the markers that have no length. */
        if (bytes[0] != 0xff || marker == 0xff || marker < FIRST_SEGMENT ||
            (marker >= FIRST_RESTART && marker < START_OF_SCAN)) {
            place++;
            continue;
        }
        size_t length = MAX(read_number(bytes + 2, 2, true), 2);
        place += 2 + length;
        if (marker == START_OF_SCAN || place > file->size) {
            break;
        }
        struct span segment = {bytes + 4, length - 2};
        if (marker == APPLICATION_1 && SKIP_STRING(&segment, "Exif\0")) {
            by_exif = orientation_in_exif(segment.data, segment.size);
        } else if (marker == APPLICATION_1 &&
                   SKIP_STRING(&segment, "http://ns.adobe.com/xap/1.0/")) {
            by_xmp = orientation_in_xmp(segment.data, segment.size);
        }
    }
    return by_exif ? by_exif : by_xmp;
}

/* ---- PNG ---- */

/* Puts the start of a text chunk's text in `text`. `body` is what follows its keyword. */
static bool read_text(const uint8_t *type, struct span body, struct buffer *text,
                      struct error *error)
{
    bool is_compressed = *type == 'z';
    if (*type == 'i') {
        /* A flag, a method that is 0, a language and the keyword in that language. */
        is_compressed = skip_prefix(&body, "\1", 1);
        for (int zeros = is_compressed ? 3 : 4; zeros > 0; zeros--) {
            skip_past(&body, 0);
        }
    } else if (is_compressed) {
        skip_past(&body, 0);
    }
    if (!is_compressed) {
        text->size = MIN(body.size, text->size);
        memcpy(text->data, body.data, text->size);
        return true;
    }

    z_stream stream = {
        .next_in = body.data,
        .avail_in = (uInt)body.size,
        .next_out = text->data,
        .avail_out = (uInt)text->size,
    };
    bool had_memory = inflateInit(&stream) == Z_OK && inflate(&stream, Z_NO_FLUSH) != Z_MEM_ERROR;
    text->size = stream.total_out;
    inflateEnd(&stream);
    return had_memory || fail(error, ERROR_MEMORY, "out of memory while decoding");
}

/* ImageMagick writes EXIF as three lines of heading and then hexadecimal digits. */
static unsigned orientation_in_profile(struct buffer *text)
{
    struct span digits = {text->data, text->size};
    for (int line = 0; line < 3; line++) {
        skip_past(&digits, '\n');
    }
    size_t size = 0;
    for (size_t place = 0; place + 1 < digits.size; place++) {
        if (isxdigit(digits.data[place])) {
            char pair[] = {(char)digits.data[place], (char)digits.data[place + 1], 0};
            text->data[size++] = (uint8_t)strtoul(pair, NULL, 16);
            place++;
        }
    }
    return orientation_in_exif(text->data, size);
}

static bool orientation_in_text(const uint8_t *type, struct span body, bool is_xmp,
                                struct ledger *ledger, unsigned *orientation, struct error *error)
{
    struct buffer text = {0};
    bool is_read =
        buffer_create(&text, ledger, PNG_TEXT_BYTES, error) && read_text(type, body, &text, error);
    if (is_read) {
        *orientation =
            is_xmp ? orientation_in_xmp(text.data, text.size) : orientation_in_profile(&text);
    }
    buffer_destroy(&text);
    return is_read;
}

/* libpng would inflate and keep every text in the file to find these two. */
bool orientation_of_png(const struct buffer *file, unsigned *orientation, struct error *error)
{
    enum {
        SIGNATURE_BYTES = 8,
        FRAME_BYTES = 12, /* a chunk's length, type and checksum */
    };
    unsigned by_exif = 0;
    unsigned by_xmp = 0;
    unsigned texts = 0;
    for (size_t place = SIGNATURE_BYTES; !by_exif && place + FRAME_BYTES <= file->size;) {
        const uint8_t *type = file->data + place + 4;
        struct span body = {type + 4, read_number(type - 4, 4, true)};
        place += FRAME_BYTES + body.size;
        if (place > file->size || !memcmp(type, "IEND", 4)) {
            break;
        }
        if (!memcmp(type, "eXIf", 4)) {
            by_exif = orientation_in_exif(body.data, body.size);
        } else if (!memcmp(type, "tEXt", 4) || !memcmp(type, "zTXt", 4) ||
                   !memcmp(type, "iTXt", 4)) {
            bool is_xmp = SKIP_STRING(&body, "XML:com.adobe.xmp");
            if ((is_xmp || SKIP_STRING(&body, "Raw profile type exif")) &&
                texts++ < PNG_TEXTS_MAX &&
                !orientation_in_text(type, body, is_xmp, file->ledger, is_xmp ? &by_xmp : &by_exif,
                                     error)) {
                return false;
            }
        }
    }
    *orientation = by_exif ? by_exif : by_xmp;
    return true;
}
