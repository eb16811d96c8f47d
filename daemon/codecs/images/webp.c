/* WebP, through libwebp. Of an animation it is the first frame, on an empty canvas. */
#include "daemon/codecs/images/image.h"
#include "daemon/codecs/images/orientation.h"

#include <inttypes.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

enum {
    RIFF_HEADER_BYTES = 8,
    /* The library keeps a lossless image whole, and a lossy one's alpha. */
    SCRATCH_BYTES_PER_PIXEL = 5,
};

static bool check_status(VP8StatusCode status, struct error *error)
{
    switch (status) {
    case VP8_STATUS_OK:
        return true;
    case VP8_STATUS_OUT_OF_MEMORY:
        return fail(error, ERROR_MEMORY, "out of memory while decoding");
    case VP8_STATUS_NOT_ENOUGH_DATA:
    case VP8_STATUS_SUSPENDED:
        return image_fail_damaged(error, "WebP", "its coded pixels end early");
    default:
        return image_fail_damaged(error, "WebP", "its coding is not valid");
    }
}

static unsigned read_chunk(const WebPDemuxer *demuxer, const char *name,
                           unsigned (*find)(const uint8_t *data, size_t size))
{
    WebPChunkIterator iterator;
    if (!WebPDemuxGetChunk(demuxer, name, 1, &iterator)) {
        return 0;
    }
    unsigned orientation = find(iterator.chunk.bytes, iterator.chunk.size);
    WebPDemuxReleaseChunkIterator(&iterator);
    return orientation;
}

/* The demuxer has checked that the frame lies within the canvas. */
static bool decode_frame(const WebPIterator *frame, const struct raster *raster,
                         struct error *error)
{
    const struct buffer *canvas = &raster->samples;
    if ((uint32_t)frame->width != raster->width || (uint32_t)frame->height != raster->height) {
        memset(canvas->data, 0, canvas->size);
    }
    uint8_t *corner =
        raster_row(raster, (size_t)frame->y_offset) + (size_t)frame->x_offset * raster->channels;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config)) {
        return fail(error, ERROR_SYSTEM, "libwebp is not the version that gpufeed was built for");
    }
    config.output.colorspace = raster->channels == 4 ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){
        .rgba = corner,
        .stride = (int)(raster->width * raster->channels),
        .size = canvas->size - (size_t)(corner - canvas->data),
    };

    uint64_t scratch = (uint64_t)frame->width * (uint64_t)frame->height * SCRATCH_BYTES_PER_PIXEL;
    if (!ledger_charge(canvas->ledger, scratch, FOR_TRANSIT, error)) {
        return false;
    }
    VP8StatusCode status = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    WebPFreeDecBuffer(&config.output);
    ledger_refund(canvas->ledger, scratch, FOR_TRANSIT);
    return check_status(status, error);
}

static bool read_samples(const struct image_request *request, struct raster *raster,
                         struct error *error)
{
    const struct buffer *file = request->file;
    WebPDemuxer *demuxer = WebPDemux(&(WebPData){file->data, file->size});
    WebPIterator frame;
    if (!demuxer || !WebPDemuxGetFrame(demuxer, 1, &frame)) {
        WebPDemuxDelete(demuxer);
        return image_fail_damaged(error, "WebP", "its chunks are not valid");
    }
    if (request->wants_orientation) {
        unsigned by_exif = read_chunk(demuxer, "EXIF", orientation_in_exif);
        raster->orientation = by_exif ? by_exif : read_chunk(demuxer, "XMP ", orientation_in_xmp);
    }
    bool is_done =
        raster_allocate(raster, file->ledger, error) && decode_frame(&frame, raster, error);
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(demuxer);
    return is_done;
}

bool image_from_webp(const struct image_request *request, struct raster *raster,
                     struct error *error)
{
    const struct buffer *file = request->file;
    uint32_t riff_bytes;
    memcpy(&riff_bytes, file->data + 4, sizeof riff_bytes);
    uint64_t whole = (uint64_t)riff_bytes + RIFF_HEADER_BYTES;
    if (request->wants_samples && file->size < whole) {
        return fail(error, ERROR_DATA,
                    "WebP data ends at byte %" PRIu64 " of %" PRIu64 "; replace or remove the file",
                    file->size, whole);
    }
    WebPBitstreamFeatures features;
    if (!check_status(WebPGetFeatures(file->data, file->size, &features), error)) {
        return false;
    }
    raster->width = (uint32_t)features.width;
    raster->height = (uint32_t)features.height;
    raster->channels = features.has_alpha && request->wants_alpha ? 4 : 3;
    raster->dtype = DTYPE_UINT8;
    raster->colours = COLOURS_RGB;
    return raster_check(raster, error) &&
           (!request->wants_samples || read_samples(request, raster, error));
}
