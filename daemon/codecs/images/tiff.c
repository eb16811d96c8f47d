/* A TIFF's first page. libtiff undoes the compression, and the samples are laid out here. */
#include "base/size.h"
#include "daemon/codecs/images/image.h"
#include "daemon/codecs/images/orientation.h"
#include "daemon/codecs/images/tiff_library.h"
#include "daemon/codecs/images/tiff_stack.h"

#include <string.h>

/* Tiles overhang an image's edges. A small image may lie in one large tile, but not a vast one. */
#define TILE_OVERHANG_MAX (256 * MIB)

/* A page is stored in blocks, which are strips or tiles, of all its channels or of one plane. */
struct page {
    struct tiff_file file;
    uint16_t bits;
    uint16_t planes;
    bool is_tiled;
    bool is_ycbcr; /* and no JPEG decoder makes RGB of it */
    uint32_t block_width;
    uint32_t block_height;
    uint64_t block_row_bytes;
};

/* For the tags of one 16-bit number. */
static uint16_t read_tag(const struct page *page, uint32_t tag, uint16_t absent)
{
    uint16_t value = absent;
    TIFFGetField(page->file.handle, tag, &value);
    return value;
}

static bool read_type(struct page *page, struct raster *raster, struct error *error)
{
    uint16_t format = read_tag(page, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    uint16_t bits = read_tag(page, TIFFTAG_BITSPERSAMPLE, 1);
    page->bits = bits;
    bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
    if (is_unsigned && bits < 16 && bits % 8) {
        raster->dtype = bits < 8 ? DTYPE_UINT8 : DTYPE_UINT16;
        raster->brightest = (uint16_t)((1U << bits) - 1);
        return true;
    }
    enum dtype_kind kind = format == SAMPLEFORMAT_IEEEFP ? KIND_FLOAT : KIND_SIGNED;
    if (format > SAMPLEFORMAT_VOID || bits % 8 ||
        !dtype_from_kind(is_unsigned ? KIND_UNSIGNED : kind, bits / 8U, &raster->dtype)) {
        return fail(error, ERROR_DATA,
                    "the TIFF has %s samples of %u bits, which are not read; convert it",
                    format > SAMPLEFORMAT_VOID ? "complex" : "real", bits);
    }
    return true;
}

static enum colours read_palette(const struct page *page, struct raster *raster)
{
    uint16_t *maps[3];
    if (raster->dtype != DTYPE_UINT8 ||
        !TIFFGetField(page->file.handle, TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2])) {
        return COLOURS_UNKNOWN;
    }
    for (size_t index = 0; index < 1U << page->bits; index++) {
        for (size_t channel = 0; channel < 3; channel++) {
            raster->palette[index][channel] = (uint8_t)(maps[channel][index] >> 8);
        }
    }
    raster->brightest = 0;
    return COLOURS_PALETTE;
}

static enum colours read_colours(struct page *page, struct raster *raster)
{
    uint16_t photometric = read_tag(page, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE);
    raster->is_negative = photometric == PHOTOMETRIC_MINISWHITE;
    switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
        return raster->channels <= 2 ? COLOURS_GRAY : COLOURS_UNKNOWN;
    case PHOTOMETRIC_PALETTE:
        return read_palette(page, raster);
    case PHOTOMETRIC_RGB:
        return raster->channels >= 3 ? COLOURS_RGB : COLOURS_UNKNOWN;
    case PHOTOMETRIC_SEPARATED:
        return raster->channels >= 4 ? COLOURS_CMYK : COLOURS_UNKNOWN;
    case PHOTOMETRIC_YCBCR:
        if (raster->channels != 3 || page->bits != 8 || raster->dtype != DTYPE_UINT8) {
            return raster->channels == 1 ? COLOURS_GRAY : COLOURS_UNKNOWN;
        }
        page->is_ycbcr = page->planes > 1 ||
                         read_tag(page, TIFFTAG_COMPRESSION, 0) != COMPRESSION_JPEG ||
                         !TIFFSetField(page->file.handle, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        return COLOURS_RGB;
    default:
        return COLOURS_UNKNOWN;
    }
}

static bool is_premultiplied(const struct page *page, const struct raster *raster)
{
    uint16_t count = 0;
    uint16_t *extras = NULL;
    TIFFGetField(page->file.handle, TIFFTAG_EXTRASAMPLES, &count, &extras);
    uint32_t colours = raster->channels - count;
    return count > 0 && extras[0] == EXTRASAMPLE_ASSOCALPHA &&
           ((raster->colours == COLOURS_RGB && colours == 3) ||
            (raster->colours == COLOURS_GRAY && colours == 1));
}

static unsigned read_orientation(const struct page *page)
{
    uint32_t size = 0;
    const uint8_t *xmp = NULL;
    TIFFGetField(page->file.handle, TIFFTAG_XMLPACKET, &size, &xmp);
    return read_tag(page, TIFFTAG_ORIENTATION, (uint16_t)orientation_in_xmp(xmp, size));
}

static bool describe(struct page *page, struct raster *raster, struct error *error)
{
    TIFF *handle = page->file.handle;
    TIFFGetField(handle, TIFFTAG_IMAGEWIDTH, &raster->width);
    TIFFGetField(handle, TIFFTAG_IMAGELENGTH, &raster->height);
    raster->channels = read_tag(page, TIFFTAG_SAMPLESPERPIXEL, 1);
    bool is_planar = read_tag(page, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    page->planes = (uint16_t)(is_planar ? raster->channels : 1);
    uint16_t compression = read_tag(page, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    if (!TIFFIsCODECConfigured(compression)) {
        return fail(error, ERROR_DATA,
                    "the TIFF has compression %u, which libtiff does not read here; save it with "
                    "LZW or Deflate",
                    compression);
    }
    if (!read_type(page, raster, error) || !raster_check(raster, error) ||
        !tiff_check_not_stack(&page->file, raster, error)) {
        return false;
    }
    raster->colours = read_colours(page, raster);
    raster->is_premultiplied = is_premultiplied(page, raster);
    return true;
}

/* ---- Blocks ---- */

static bool measure_blocks(struct page *page, const struct raster *raster, struct error *error)
{
    TIFF *handle = page->file.handle;
    page->is_tiled = TIFFIsTiled(handle);
    page->block_width = raster->width;
    page->block_height = raster->height;
    if (page->is_tiled) {
        TIFFGetField(handle, TIFFTAG_TILEWIDTH, &page->block_width);
        TIFFGetField(handle, TIFFTAG_TILELENGTH, &page->block_height);
    } else {
        TIFFGetField(handle, TIFFTAG_ROWSPERSTRIP, &page->block_height);
        page->block_height = MIN(page->block_height, raster->height);
    }
    if (!page->block_width || !page->block_height) {
        return image_fail_damaged(error, "TIFF", "its strips or tiles are empty");
    }

    uint64_t covered = round_up(raster->width, page->block_width) * raster_pixel_bytes(raster);
    uint64_t image = (uint64_t)raster->width * raster->height * raster_pixel_bytes(raster);
    if (MAX(page->block_width, page->block_height) > IMAGE_SIDE_MAX ||
        !size_scale(&covered, round_up(raster->height, page->block_height)) ||
        covered > 2 * image + TILE_OVERHANG_MAX) {
        return fail(error, ERROR_DATA,
                    "the TIFF's tiles of %u x %u are far larger than its %u x %u pixels; save it "
                    "with smaller tiles",
                    page->block_width, page->block_height, raster->width, raster->height);
    }
    uint64_t samples = (uint64_t)page->block_width * (raster->channels / page->planes);
    page->block_row_bytes = divide_up(samples * page->bits, 8);
    uint64_t stored = page->is_tiled ? TIFFTileRowSize64(handle) : TIFFScanlineSize64(handle);
    return page->is_ycbcr || stored == page->block_row_bytes ||
           image_fail_damaged(error, "TIFF", "its rows are not laid out as its samples need");
}

/* A file that is cut off is refused before any room is made for its pixels. */
static bool check_extents(const struct page *page, struct error *error)
{
    TIFF *handle = page->file.handle;
    uint64_t size = page->file.bytes->size;
    uint32_t count = page->is_tiled ? TIFFNumberOfTiles(handle) : TIFFNumberOfStrips(handle);
    for (uint32_t block = 0; block < count; block++) {
        uint64_t offset = TIFFGetStrileOffset(handle, block);
        uint64_t bytes = TIFFGetStrileByteCount(handle, block);
        if (!bytes) {
            return image_fail_damaged(error, "TIFF", "a strip or tile has no data");
        }
        if (offset > size || bytes > size - offset) {
            return fail(error, ERROR_DATA,
                        "TIFF data ends in %s %u of %u; replace or remove the file",
                        page->is_tiled ? "tile" : "strip", block + 1, count);
        }
    }
    return true;
}

static bool decode_block(struct page *page, uint32_t x, uint32_t y, uint16_t plane, uint8_t *target,
                         uint64_t bytes, struct error *error)
{
    TIFF *handle = page->file.handle;
    tmsize_t size = (tmsize_t)bytes;
    /* Some of the library's decoders leave bytes alone that a damaged block does not reach. */
    memset(target, 0, bytes);
    tmsize_t made =
        page->is_tiled
            ? TIFFReadEncodedTile(handle, TIFFComputeTile(handle, x, y, 0, plane), target, size)
            : TIFFReadEncodedStrip(handle, TIFFComputeStrip(handle, y, plane), target, size);
    return tiff_check(&page->file, made == size, error);
}

/* Always inlined, so that each size of sample is copied without a call. */
static inline __attribute__((always_inline)) void spread(const uint8_t *source, uint8_t *target,
                                                         size_t count, size_t step, size_t size)
{
    for (size_t index = 0; index < count; index++) {
        memcpy(target + index * step, source + index * size, size);
    }
}

/* A block's row of `count` samples goes to every `page->planes`th place of the target. */
static void place_row(const struct page *page, const uint8_t *source, uint8_t *target, size_t count,
                      size_t size)
{
    size_t step = size * page->planes;
    if (page->bits % 8) {
        for (size_t index = 0; index < count; index++) {
            unsigned sample = packed_sample(source, index, page->bits);
            target[index * step] = (uint8_t)sample;
            if (size == 2) {
                target[index * step + 1] = (uint8_t)(sample >> 8);
            }
        }
    } else if (page->planes == 1) {
        memcpy(target, source, count * size);
    } else if (size == 1) {
        spread(source, target, count, step, 1);
    } else if (size == 2) {
        spread(source, target, count, step, 2);
    } else if (size == 4) {
        spread(source, target, count, step, 4);
    } else {
        spread(source, target, count, step, size);
    }
}

/* All the planes of the blocks whose corner is at (x, y). */
static bool read_place(struct page *page, const struct raster *raster, uint32_t x, uint32_t y,
                       const struct buffer *block, struct error *error)
{
    size_t size = dtypes[raster->dtype].size;
    size_t rows = MIN(page->block_height, raster->height - y);
    size_t count =
        (size_t)MIN(page->block_width, raster->width - x) * raster->channels / page->planes;
    uint64_t bytes = page->block_row_bytes * (page->is_tiled ? page->block_height : rows);
    if (!block->data) {
        return decode_block(page, x, y, 0, raster_row(raster, y), bytes, error);
    }
    for (uint16_t plane = 0; plane < page->planes; plane++) {
        if (!decode_block(page, x, y, plane, block->data, bytes, error)) {
            return false;
        }
        size_t offset = ((size_t)x * raster->channels + plane) * size;
        for (size_t row = 0; row < rows; row++) {
            place_row(page, block->data + row * page->block_row_bytes,
                      raster_row(raster, y + row) + offset, count, size);
        }
    }
    return true;
}

static bool read_blocks(struct page *page, struct raster *raster, struct error *error)
{
    struct ledger *ledger = page->file.bytes->ledger;
    bool is_in_place = !page->is_tiled && page->planes == 1 && page->bits % 8 == 0;
    struct buffer block = {0};
    bool is_done =
        raster_allocate(raster, ledger, error) &&
        (is_in_place ||
         buffer_create(&block, ledger, page->block_row_bytes * page->block_height, error));
    for (uint64_t y = 0; is_done && y < raster->height; y += page->block_height) {
        for (uint64_t x = 0; is_done && x < raster->width; x += page->block_width) {
            is_done = read_place(page, raster, (uint32_t)x, (uint32_t)y, &block, error);
        }
    }
    buffer_destroy(&block);
    return is_done;
}

/* ---- YCbCr, whose subsampling and coefficients only the library's RGBA interface knows ---- */

static bool read_rgba(struct page *page, const struct raster *raster, struct error *error)
{
    char cause[1024] = "";
    TIFFRGBAImage image;
    if (!TIFFRGBAImageBegin(&image, page->file.handle, 1, cause)) {
        return image_fail_damaged(error, "TIFF", cause);
    }
    /* Asking for the orientation that it has keeps the library from mirroring it. */
    image.req_orientation = image.orientation;
    bool is_read =
        TIFFRGBAImageGet(&image, (uint32_t *)raster->samples.data, raster->width, raster->height);
    TIFFRGBAImageEnd(&image);
    return tiff_check(&page->file, is_read, error);
}

static bool read_ycbcr(struct page *page, struct raster *raster, struct error *error)
{
    TIFF *handle = page->file.handle;
    struct ledger *ledger = page->file.bytes->ledger;
    size_t pixels = (size_t)raster->width * raster->height;
    /* The library makes room for a block of each plane. A tile may claim to be deep. */
    uint64_t scratch = page->is_tiled ? TIFFTileSize64(handle) : TIFFStripSize64(handle);
    scratch = MIN(scratch, SIZE_LIMIT) * page->planes;
    if (!buffer_create(&raster->samples, ledger, 4 * pixels, error) ||
        !ledger_charge(ledger, scratch, FOR_TRANSIT, error)) {
        return false;
    }
    uint8_t *samples = raster->samples.data;
    memset(samples, 0, 4 * pixels);
    bool is_done = read_rgba(page, raster, error);
    ledger_refund(ledger, scratch, FOR_TRANSIT);
    for (size_t index = 0; is_done && index < pixels; index++) {
        memmove(samples + 3 * index, samples + 4 * index, 3);
    }
    raster->samples.size = 3 * pixels;
    return is_done;
}

static bool read_samples(struct page *page, struct raster *raster, struct error *error)
{
    return measure_blocks(page, raster, error) && check_extents(page, error) &&
           (page->is_ycbcr ? read_ycbcr(page, raster, error) : read_blocks(page, raster, error));
}

bool image_from_tiff(const struct image_request *request, struct raster *raster,
                     struct error *error)
{
    struct page page = {0};
    bool is_done = tiff_open(&page.file, request->file, error) && describe(&page, raster, error) &&
                   (!request->wants_samples || read_samples(&page, raster, error));
    if (is_done && request->wants_orientation) {
        raster->orientation = read_orientation(&page);
    }
    tiff_close(&page.file);
    return is_done;
}
