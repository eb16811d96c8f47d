/* All that gpufeed asks of libjpeg-turbo: reading headers, and every file that is unusual. */
#pragma once

#include "daemon/codecs/images/raster.h"
#include "kernels/jpeg_index.h"

enum {
    JPEG_SCANS_MAX = 500, /* encoders write about ten, and each costs a pass over the image */
};

enum jpeg_kind {
    /* One Huffman-coded scan that restarts only between runs, and can be indexed as it is. */
    JPEG_PLAIN,
    /* The same blocks coded otherwise: progressive, arithmetic, in scans, or restarted in a run. */
    JPEG_RECODABLE,
    /* CMYK, RGB or an odd subsampling, which the kernels do not take. */
    JPEG_FOREIGN,
};

struct jpeg_layout {
    enum jpeg_kind kind;
    struct picture picture;
    /* For a plain file: */
    struct jpeg_tables tables;
    uint64_t scan_offset;
    uint32_t restart_runs; /* from one restart to the next; 0 if there are none */
};

static inline uint64_t jpeg_pixel_bytes(const struct jpeg_layout *layout)
{
    return UINT64_C(3) * layout->picture.width * layout->picture.height;
}

MUST_CHECK bool jpeg_library_layout(const struct buffer *file, struct jpeg_layout *layout,
                                    struct error *error);

/*
 * Rewrites a recodable file as a plain one that decodes to the same pixels, in at most `limit`
 * bytes. If it cannot, jpeg_library_pixels will either succeed or say what is wrong.
 */
MUST_CHECK bool jpeg_library_recode(const struct buffer *file, uint64_t limit,
                                    struct buffer *plain);

/* Sets the raster's sizes and colours, which are gray, RGB or CMYK. */
MUST_CHECK bool jpeg_library_describe(const struct buffer *file, struct raster *raster,
                                      struct error *error);

/* Describes the raster and fills it. Missing or damaged data is an error. */
MUST_CHECK bool jpeg_library_pixels(const struct buffer *file, struct raster *raster,
                                    struct error *error);
