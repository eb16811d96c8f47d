/*
 * Codecs turn the stored bytes of one chunk into its cached form: dense little-endian rows in C
 * order, or a picture. They know no container and no file name. Each is a pure function, and any
 * number of threads may run it on untrusted bytes.
 */
#pragma once

#include "base/dtype.h"
#include "daemon/core/buffer.h"
#include "kernels/picture.h"

/* A chunk on its way down a chain of codecs. */
struct payload {
    struct buffer buffer;
    uint64_t rows;
    uint64_t sound_rows;    /* after a failure, so many came before those at fault */
    struct picture picture; /* set by a codec whose shape varies in several axes */
};

struct encoding;

/*
 * Rewrites the buffer or replaces it with one from the same ledger. The payload is the caller's
 * to destroy either way.
 */
typedef bool codec(const struct encoding *encoding, struct payload *payload, struct error *error);

enum {
    CODECS_MAX = 6
};

/* A stream that is compressed as a whole is inflated before the codecs see it; see inflate.h. */
enum packing {
    PACKING_NONE,
    PACKING_GZIP,    /* of one member or several */
    PACKING_DEFLATE, /* bare, as in a zip file */
};

enum image_mode {
    IMAGE_RGB,    /* (height, width, 3) of uint8 */
    IMAGE_GRAY,   /* (height, width, 1) of uint8 */
    IMAGE_NATIVE, /* the file's own channels, if more than one, and depth; a palette's indices */
};

/* How a field is stored: the codecs that undo it, in order, and what they need to know. */
struct encoding {
    codec *chain[CODECS_MAX]; /* unused places are NULL */
    struct shape shape;       /* of one sample, decoded */

    /* The field is `kept_bytes` of the inflated stream, after `skipped_bytes`. */
    enum packing packing;
    uint64_t skipped_bytes;
    uint64_t kept_bytes;
    uint32_t checksum; /* for PACKING_DEFLATE, the CRC-32 of the whole stream */

    /* codec_member keeps one sample from each record. */
    uint64_t record_bytes;
    uint64_t member_offset;
    /* Where a row holds a grid of records, how many of a sample's first axes are the grid's. */
    uint32_t record_axes;

    /* For codec_image. */
    enum image_mode mode;
    bool applies_exif;

    /* codec_scale makes `stored_type * slope + intercept` of each element. */
    enum dtype stored_type;
    double slope;
    double intercept;
};

void encoding_add(struct encoding *encoding, codec *step);
bool encoding_has(const struct encoding *encoding, codec *step);

/* The elements' type for the codecs that come before any scaling. */
enum dtype encoding_stored_type(const struct encoding *encoding);

MUST_CHECK bool encoding_decode(const struct encoding *encoding, struct payload *payload,
                                struct error *error);

/* For codecs that index the buffer by the shape: fails unless it holds exactly `bytes`. */
MUST_CHECK bool payload_check_size(const struct payload *payload, uint64_t bytes,
                                   struct error *error);

codec codec_gunzip;    /* the kept bytes of a whole gzip file */
codec codec_member;    /* one member of an array of records */
codec codec_byte_swap; /* big-endian elements */
codec codec_transpose; /* Fortran order, over the axis of rows too */
codec codec_scale;     /* to float64 or complex128 */
codec codec_image;     /* an image file, told by its content */

/* Whether these are the first bytes of a kind of image that codec_image knows. */
bool image_is_recognized(const uint8_t *head, uint64_t size);

/* The shape that IMAGE_NATIVE gives an image file, with its height and width as SIZE_VARIES. */
MUST_CHECK bool image_native_shape(const struct buffer *file, struct shape *shape,
                                   struct error *error);
