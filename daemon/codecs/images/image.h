/* The decoders behind codec_image, one for each kind of image file. */
#pragma once

#include "daemon/codecs/images/raster.h"

struct image_request {
    const struct buffer *file;
    bool wants_samples; /* else the header is enough */
    bool wants_alpha;   /* else a decoder may leave it out */
    bool wants_orientation;
};

/*
 * Describes the file's first image in a zeroed raster, checks that, and then fills it. Its samples
 * are the caller's to destroy either way.
 */
typedef bool image_decoder(const struct image_request *request, struct raster *raster,
                           struct error *error);

image_decoder image_from_bmp;
image_decoder image_from_jpeg;
image_decoder image_from_png;
image_decoder image_from_pnm;
image_decoder image_from_tiff;
image_decoder image_from_webp;

/* These kinds begin with letters, so it takes more than those to tell them from text. */
bool image_is_bmp(const uint8_t *head, uint64_t size);
bool image_is_pnm(const uint8_t *head, uint64_t size);

/* Replaces a JPEG with its indexed form. If it does not, image_from_jpeg has the last word. */
bool image_index_jpeg(const struct encoding *encoding, struct payload *payload);

/* Each sets an error and returns false. `kind` is as "PNG". */
bool image_fail_damaged(struct error *error, const char *kind, const char *cause);
bool image_fail_in_header(struct error *error, const char *kind);
bool image_fail_at_row(struct error *error, const char *kind, uint64_t row, uint32_t height);
