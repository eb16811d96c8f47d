#include "daemon/codecs/inflate.h"

#include "base/memory.h"
#include "base/size.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    /* A step this small is still in the processor's cache when it is summed and passed on. */
    STEP_BYTES = 256 * 1024,
    WINDOW_GZIP = MAX_WBITS + 16,
    WINDOW_BARE = -MAX_WBITS,
};

struct inflation {
    const struct encoding *encoding;
    const struct inflate_ends *ends;
    bool is_gzip;
    z_stream stream;
    int result;
    uint64_t produced;
    uint32_t checksum; /* of a bare stream; zlib checks gzip's itself */
    uint8_t input[STEP_BYTES];
    uint8_t output[STEP_BYTES];
};

/* Leaves no input only at the end of the stream. */
static bool refill(struct inflation *inflation, struct error *error)
{
    z_stream *stream = &inflation->stream;
    if (stream->avail_in) {
        return true;
    }
    size_t size = sizeof inflation->input;
    if (!inflation->ends->read(inflation->ends->context, inflation->input, &size, error)) {
        return false;
    }
    stream->next_in = inflation->input;
    stream->avail_in = (uInt)size;
    return true;
}

/* Inflates a little, and passes on the part of it that is kept. */
static bool step(struct inflation *inflation, struct error *error)
{
    z_stream *stream = &inflation->stream;
    if (!refill(inflation, error)) {
        return false;
    }
    stream->next_out = inflation->output;
    stream->avail_out = sizeof inflation->output;
    inflation->result = inflate(stream, Z_NO_FLUSH);

    const uInt size = (uInt)sizeof inflation->output - stream->avail_out;
    const uint64_t before = inflation->produced;
    inflation->produced += size;
    if (!inflation->is_gzip) {
        inflation->checksum = (uint32_t)crc32(inflation->checksum, inflation->output, size);
    }

    const struct encoding *encoding = inflation->encoding;
    const uint64_t start = MAX(before, encoding->skipped_bytes);
    const uint64_t end = MIN(inflation->produced, encoding->skipped_bytes + encoding->kept_bytes);
    return start >= end ||
           inflation->ends->write(inflation->ends->context, inflation->output + (start - before),
                                  end - start, error);
}

/* bgzip and `cat` write several members, and block devices pad the last with zeros. */
static bool seek_next_member(struct inflation *inflation, struct error *error)
{
    z_stream *stream = &inflation->stream;
    while (refill(inflation, error)) {
        if (!stream->avail_in) {
            return true;
        }
        if (*stream->next_in) {
            inflation->result = inflateReset(stream);
            return true;
        }
        stream->next_in++;
        stream->avail_in--;
    }
    return false;
}

static bool run(struct inflation *inflation, struct error *error)
{
    const struct encoding *encoding = inflation->encoding;
    const uint64_t expected = encoding->skipped_bytes + encoding->kept_bytes;
    while (inflation->result == Z_OK && inflation->produced <= expected) {
        if (!step(inflation, error) || (inflation->result == Z_STREAM_END && inflation->is_gzip &&
                                        !seek_next_member(inflation, error))) {
            return false;
        }
    }

    const int result = inflation->result;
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

bool inflate_stream(const struct encoding *encoding, const struct inflate_ends *ends,
                    struct error *error)
{
    struct inflation *inflation = allocate(1, sizeof *inflation, error);
    if (!inflation) {
        return false;
    }
    inflation->encoding = encoding;
    inflation->ends = ends;
    inflation->is_gzip = encoding->packing == PACKING_GZIP;
    inflation->result =
        inflateInit2(&inflation->stream, inflation->is_gzip ? WINDOW_GZIP : WINDOW_BARE);
    bool is_done = run(inflation, error);
    inflateEnd(&inflation->stream);
    free(inflation);
    return is_done;
}
