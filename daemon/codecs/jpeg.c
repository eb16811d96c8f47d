/* Gives a JPEG its cheapest cached form: indexed if the kernels take it, else decoded pixels. */
#include "base/size.h"
#include "daemon/codecs/image.h"
#include "daemon/codecs/jpeg_indexer.h"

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

bool image_from_jpeg(struct payload *payload, struct error *error)
{
    const struct buffer *file = &payload->buffer;
    struct jpeg_layout layout;
    if (!jpeg_library_layout(file, &layout, error)) {
        return false;
    }

    struct buffer cached;
    payload->picture = layout.picture;
    if (index_plain(file, &layout, &cached) || index_recoded(file, &layout, &cached)) {
        payload->picture.form = PICTURE_INDEXED_JPEG;
    } else if (jpeg_library_pixels(file, &cached, error)) {
        payload->picture.form = PICTURE_PIXELS;
    } else {
        return false;
    }
    buffer_replace(&payload->buffer, &cached);
    return true;
}
