#include "daemon/codecs/codec.h"

#include <assert.h>
#include <inttypes.h>
#include <stddef.h>

void encoding_add(struct encoding *encoding, codec *step)
{
    size_t place = 0;
    while (place < CODECS_MAX && encoding->chain[place]) {
        place++;
    }
    assert(place < CODECS_MAX);
    encoding->chain[place] = step;
}

bool encoding_has(const struct encoding *encoding, codec *step)
{
    for (size_t place = 0; place < CODECS_MAX; place++) {
        if (encoding->chain[place] == step) {
            return true;
        }
    }
    return false;
}

enum dtype encoding_stored_type(const struct encoding *encoding)
{
    return encoding_has(encoding, codec_scale) ? encoding->stored_type : encoding->shape.dtype;
}

bool encoding_decode(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    for (size_t place = 0; place < CODECS_MAX && encoding->chain[place]; place++) {
        if (!encoding->chain[place](encoding, payload, error)) {
            return false;
        }
    }
    return true;
}

bool payload_check_size(const struct payload *payload, uint64_t bytes, struct error *error)
{
    if (payload->buffer.size != bytes) {
        return fail(error, ERROR_DATA, "%" PRIu64 " rows need %" PRIu64 " bytes, not %" PRIu64,
                    payload->rows, bytes, payload->buffer.size);
    }
    return true;
}
