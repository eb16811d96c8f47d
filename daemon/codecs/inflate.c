/* Deflate streams, in gzip's wrapping or bare. */
#include "daemon/codecs/codec.h"

#include "base/size.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    /* zlib counts in 32 bits, and a step this small is still in the cache when it is summed. */
    STEP_BYTES = 256 * 1024,
    WINDOW_GZIP = MAX_WBITS + 16,
    WINDOW_BARE = -MAX_WBITS,
};

struct inflation {
    const struct encoding *encoding;
    bool is_gzip;
    z_stream stream;
    const uint8_t *input_end;
    uint8_t *kept;
    uint8_t discarded[256];
    uint64_t produced;
    uint32_t checksum; /* of a bare stream; zlib checks gzip's itself */
};

/* Inflates a little: into its place if it is kept, and aside if it comes before or after. */
static int step(struct inflation *inflation)
{
    const uint64_t start = inflation->encoding->skipped_bytes;
    const uint64_t end = start + inflation->encoding->kept_bytes;

    uint8_t *target = inflation->discarded;
    uint64_t room = sizeof inflation->discarded;
    if (inflation->produced < start) {
        room = MIN(room, start - inflation->produced);
    } else if (inflation->produced < end) {
        target = inflation->kept + (inflation->produced - start);
        room = MIN(STEP_BYTES, end - inflation->produced);
    }

    z_stream *stream = &inflation->stream;
    stream->avail_in = (uInt)MIN(STEP_BYTES, inflation->input_end - stream->next_in);
    stream->next_out = target;
    stream->avail_out = (uInt)room;
    int result = inflate(stream, Z_NO_FLUSH);

    uInt produced = (uInt)room - stream->avail_out;
    inflation->produced += produced;
    if (!inflation->is_gzip) {
        inflation->checksum = (uint32_t)crc32(inflation->checksum, target, produced);
    }
    return result;
}

/* bgzip and `cat` write several members, and block devices pad the last with zeros. */
static bool start_next_member(struct inflation *inflation)
{
    z_stream *stream = &inflation->stream;
    while (stream->next_in < inflation->input_end && !*stream->next_in) {
        stream->next_in++;
    }
    return stream->next_in < inflation->input_end && inflateReset(stream) == Z_OK;
}

static bool run(struct inflation *inflation, struct error *error)
{
    const struct encoding *encoding = inflation->encoding;
    const uint64_t expected = encoding->skipped_bytes + encoding->kept_bytes;

    int result = Z_OK;
    while (result == Z_OK && inflation->produced <= expected) {
        result = step(inflation);
        if (result == Z_STREAM_END && inflation->is_gzip && start_next_member(inflation)) {
            result = Z_OK;
        }
    }

    if (result == Z_MEM_ERROR) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    if (inflation->produced > expected) {
        return fail(error, ERROR_DATA,
                    "the compressed data holds more than the %" PRIu64
                    " bytes that its header promises",
                    expected);
    }
    if (result == Z_BUF_ERROR) {
        return fail(error, ERROR_DATA,
                    "the compressed data is cut off after %" PRIu64 " of %" PRIu64
                    " bytes; replace the file",
                    inflation->produced, expected);
    }
    if (result != Z_STREAM_END) {
        return fail(error, ERROR_DATA, "the compressed data is damaged (%s); replace the file",
                    inflation->stream.msg ? inflation->stream.msg : zError(result));
    }
    if (inflation->produced < expected) {
        return fail(error, ERROR_DATA,
                    "the compressed data holds %" PRIu64 " of the %" PRIu64
                    " bytes that its header promises",
                    inflation->produced, expected);
    }
    if (!inflation->is_gzip && inflation->checksum != encoding->checksum) {
        return fail(error, ERROR_DATA,
                    "the compressed data is damaged (incorrect data check); replace the file");
    }
    return true;
}

static bool decode(const struct encoding *encoding, struct payload *payload, int window,
                   struct error *error)
{
    struct buffer kept;
    if (!buffer_create(&kept, payload->buffer.ledger, encoding->kept_bytes, error)) {
        return false;
    }
    struct inflation inflation = {
        .encoding = encoding,
        .is_gzip = window == WINDOW_GZIP,
        .stream.next_in = payload->buffer.data,
        .input_end = payload->buffer.data + payload->buffer.size,
        .kept = kept.data,
    };
    if (inflateInit2(&inflation.stream, window) != Z_OK) {
        buffer_destroy(&kept);
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    bool is_done = run(&inflation, error);
    inflateEnd(&inflation.stream);
    buffer_replace(&payload->buffer, &kept);
    return is_done;
}

bool codec_gzip(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    return decode(encoding, payload, WINDOW_GZIP, error);
}

bool codec_deflate(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    return decode(encoding, payload, WINDOW_BARE, error);
}
