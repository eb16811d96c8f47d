/* Inflates a gzip file that is all in memory, which libdeflate does far faster than zlib. */
#include "daemon/codecs/inflate.h"

#include "base/size.h"

#include <libdeflate.h>
#include <string.h>

/* What may follow the kept bytes in their last member. It must be inflated for the checksum. */
#define SURPLUS_BYTES_MAX (64 * KIB)

/* Stops after the member that completes `wanted` bytes. */
static bool inflate_members(struct libdeflate_decompressor *decompressor, const struct buffer *file,
                            const struct buffer *content, uint64_t wanted)
{
    uint64_t taken = 0;
    uint64_t given = 0;
    while (given < wanted) {
        size_t member_bytes = 0;
        size_t content_bytes = 0;
        if (libdeflate_gzip_decompress_ex(decompressor, file->data + taken, file->size - taken,
                                          content->data + given, content->size - given,
                                          &member_bytes, &content_bytes) != LIBDEFLATE_SUCCESS) {
            return false;
        }
        taken += member_bytes;
        given += content_bytes;
        while (taken < file->size && !file->data[taken]) {
            taken++;
        }
    }
    return true;
}

static bool take_stored(void *context, uint8_t *target, size_t *size, struct error *error)
{
    struct buffer *rest = context;
    *size = MIN(*size, rest->size);
    memcpy(target, rest->data, *size);
    rest->data += *size;
    rest->size -= *size;
    return true;
}

static bool discard(void *context, const uint8_t *data, size_t size, struct error *error)
{
    return true;
}

/* libdeflate does not tell a file that is cut off from one that is damaged. */
static bool explain(struct encoding encoding, struct buffer rest, struct error *error)
{
    encoding.packing = PACKING_GZIP;
    return inflate_stream(&encoding, &(struct inflate_ends){take_stored, discard, &rest}, error) &&
           fail(error, ERROR_DATA, "the compressed data is damaged; replace the file");
}

bool codec_gunzip(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    const uint64_t wanted = encoding->skipped_bytes + encoding->kept_bytes;
    struct buffer content = {0};
    const bool is_done =
        buffer_create(&content, payload->buffer.ledger, wanted + SURPLUS_BYTES_MAX, error) &&
        (inflate_members(decompressor, &payload->buffer, &content, wanted) ||
         explain(*encoding, payload->buffer, error));
    libdeflate_free_decompressor(decompressor);
    if (!is_done) {
        buffer_destroy(&content);
        return false;
    }
    memmove(content.data, content.data + encoding->skipped_bytes, encoding->kept_bytes);
    content.size = encoding->kept_bytes;
    buffer_replace(&payload->buffer, &content);
    return true;
}
