/* PNG, through libpng. Gamma, profiles and tRNS change nothing, as in Pillow's RGB. */
#include "daemon/codecs/images/image.h"
#include "daemon/codecs/images/orientation.h"

#include <png.h>
#include <string.h>

struct reading {
    const struct image_request *request;
    struct raster *raster;
    struct error *error;
    png_structp png;
    png_infop info;
    uint64_t place;
    uint32_t row; /* the next that is due */
};

static void on_error(png_structp png, png_const_charp text)
{
    struct reading *reading = png_get_error_ptr(png);
    if (strcasestr(text, "memory")) {
        error_set(reading->error, ERROR_MEMORY, "out of memory while decoding");
    } else {
        image_fail_damaged(reading->error, "PNG", text);
    }
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp text)
{
}

static void on_read(png_structp png, png_bytep target, size_t size)
{
    struct reading *reading = png_get_io_ptr(png);
    const struct buffer *file = reading->request->file;
    if (size > file->size - reading->place) {
        if (reading->raster->height) {
            image_fail_at_row(reading->error, "PNG", reading->row, reading->raster->height);
        } else {
            image_fail_in_header(reading->error, "PNG");
        }
        png_longjmp(png, 1);
    }
    memcpy(target, file->data + reading->place, size);
    reading->place += size;
}

static void read_header(struct reading *reading)
{
    png_structp png = reading->png;
    png_infop info = reading->info;
    png_set_read_fn(png, reading, on_read);
    /* With the optional chunks passed over, none takes memory, and so none needs a limit. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_chunk_malloc_max(png, 0);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_check_for_invalid_index(png, 0);
    png_read_info(png, info);

    struct raster *raster = reading->raster;
    unsigned bits = png_get_bit_depth(png, info);
    raster->width = png_get_image_width(png, info);
    raster->height = png_get_image_height(png, info);
    raster->channels = png_get_channels(png, info);
    raster->dtype = bits == 16 ? DTYPE_UINT16 : DTYPE_UINT8;
    if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE) {
        raster->colours = raster->channels < 3 ? COLOURS_GRAY : COLOURS_RGB;
        raster->brightest = (uint16_t)(bits < 8 ? (1U << bits) - 1 : 0);
        return;
    }
    png_colorp palette = NULL;
    int count = 0;
    png_get_PLTE(png, info, &palette, &count);
    raster->colours = COLOURS_PALETTE;
    for (int index = 0; index < count && index < PALETTE_SIZE; index++) {
        raster->palette[index][0] = palette[index].red;
        raster->palette[index][1] = palette[index].green;
        raster->palette[index][2] = palette[index].blue;
    }
}

static bool read_samples(struct reading *reading)
{
    png_structp png = reading->png;
    struct raster *raster = reading->raster;
    if (!raster_allocate(raster, reading->request->file->ledger, reading->error)) {
        return false;
    }
    png_set_packing(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reading->info);
    for (int pass = 0; pass < passes; pass++) {
        for (reading->row = 0; reading->row < raster->height; reading->row++) {
            png_read_row(png, raster_row(raster, reading->row), NULL);
        }
    }
    png_read_end(png, NULL);
    return true;
}

static bool read_or_escape(struct reading *reading)
{
    if (setjmp(png_jmpbuf(reading->png))) {
        return false;
    }
    read_header(reading);
    return raster_check(reading->raster, reading->error) &&
           (!reading->request->wants_samples || read_samples(reading));
}

bool image_from_png(const struct image_request *request, struct raster *raster, struct error *error)
{
    struct reading reading = {.request = request, .raster = raster, .error = error};
    reading.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reading, on_error, on_warning);
    reading.info = png_create_info_struct(reading.png);
    bool is_done = reading.info ? read_or_escape(&reading)
                                : fail(error, ERROR_MEMORY, "out of memory while decoding");
    png_destroy_read_struct(&reading.png, &reading.info, NULL);
    return is_done && (!request->wants_orientation ||
                       orientation_of_png(request->file, &raster->orientation, error));
}
