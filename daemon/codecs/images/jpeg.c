/* Gives a JPEG its cheapest cached form: indexed if the kernels take it, else decoded pixels. */
#include "base/size.h"
#include "daemon/codecs/images/image.h"
#include "daemon/codecs/images/jpeg_indexer.h"
#include "daemon/codecs/images/orientation.h"

static bool index_plain(const struct buffer *file, const struct jpeg_layout *layout,
                        struct buffer *indexed)
{
    return jpeg_is_worth_indexing(file, layout) && jpeg_index(file, layout, indexed);
}

static bool index_recoded(const struct buffer *file, const struct jpeg_layout *layout,
                          struct buffer *indexed)
{
    /* Baseline coding is a little less dense than the others, but never by this much. */
    uint64_t limit = MIN(jpeg_pixel_bytes(layout), 2 * file->size + 64 * KIB);
    struct buffer plain;
    /* The library is more lenient about what lies around a restart's marker. */
    bool may_help = layout->kind == JPEG_RECODABLE || layout->restart_runs;
    if (!may_help || !jpeg_library_recode(file, limit, &plain)) {
        return false;
    }
    struct jpeg_layout plain_layout;
    struct error ignored;
    bool done = jpeg_library_layout(&plain, &plain_layout, &ignored) &&
                index_plain(&plain, &plain_layout, indexed);
    buffer_destroy(&plain);
    return done;
}

/* Whether the encoding asks for just what the kernels make of this JPEG's indexed form. */
static bool may_stay_jpeg(const struct encoding *encoding, const struct buffer *file,
                          const struct picture *picture)
{
    static const struct shape rgb = {DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, 3}};
    bool gives_rgb = encoding->mode == IMAGE_NATIVE
                         ? picture->components == 3 && shape_equal(&encoding->shape, &rgb)
                         : encoding->mode == IMAGE_RGB;
    return gives_rgb &&
           (!encoding->applies_exif || orientation_is_upright(orientation_of_jpeg(file)));
}

bool image_index_jpeg(const struct encoding *encoding, struct payload *payload)
{
    const struct buffer *file = &payload->buffer;
    struct jpeg_layout layout;
    struct error ignored;
    struct buffer indexed;
    if (!jpeg_library_layout(file, &layout, &ignored) ||
        !may_stay_jpeg(encoding, file, &layout.picture) ||
        !(index_plain(file, &layout, &indexed) || index_recoded(file, &layout, &indexed))) {
        return false;
    }
    payload->picture = layout.picture;
    payload->picture.form = PICTURE_INDEXED_JPEG;
    buffer_replace(&payload->buffer, &indexed);
    return true;
}

bool image_from_jpeg(const struct image_request *request, struct raster *raster,
                     struct error *error)
{
    if (request->wants_orientation) {
        raster->orientation = orientation_of_jpeg(request->file);
    }
    return request->wants_samples ? jpeg_library_pixels(request->file, raster, error)
                                  : jpeg_library_describe(request->file, raster, error);
}
