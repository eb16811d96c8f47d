#include "daemon/formats/stream.h"

#include <inttypes.h>

/* Deflate spends at least two bits on a run of 258 bytes. */
enum {
    DEFLATE_RATIO_MAX = 1032
};

bool stream_read(struct stream *stream, void *target, size_t size, struct error *error)
{
    size_t got = size;
    if (!stream->read(stream->handle, target, &got, error)) {
        return false;
    }
    stream->position += got;
    if (got < size) {
        return fail(error, ERROR_DATA,
                    "the header is cut off after %" PRIu64 " bytes; replace the file",
                    stream->position);
    }
    return true;
}

bool stream_check_room(const struct stream *stream, uint64_t bytes, struct error *error)
{
    if (stream->position + bytes > stream->size) {
        return fail(error, ERROR_DATA,
                    "the data is cut off after %" PRIu64 " of the %" PRIu64
                    " bytes that the header promises; replace the file",
                    stream->size - stream->position, bytes);
    }
    if (stream->packing && bytes / DEFLATE_RATIO_MAX > stream->stored_bytes) {
        return fail(error, ERROR_DATA,
                    "the header promises %" PRIu64 " bytes, more than %" PRIu64
                    " compressed bytes can hold; replace the file",
                    bytes, stream->stored_bytes);
    }
    return true;
}
