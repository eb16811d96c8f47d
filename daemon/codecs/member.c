/* Picks one member out of an array of records. */
#include "daemon/codecs/codec.h"

#include <assert.h>
#include <string.h>

bool codec_member(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    const struct shape *shape = &encoding->shape;
    uint64_t records = payload->rows;
    uint64_t member_bytes = dtypes[shape->dtype].size;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        if (axis < encoding->record_axes) {
            records *= (uint64_t)shape->sizes[axis];
        } else {
            member_bytes *= (uint64_t)shape->sizes[axis];
        }
    }
    assert(encoding->member_offset + member_bytes <= encoding->record_bytes);
    if (!payload_check_size(payload, records * encoding->record_bytes, error)) {
        return false;
    }

    /* In place: a member only ever moves towards the front, over records already visited. */
    uint8_t *data = payload->buffer.data;
    for (uint64_t record = 0; record < records; record++) {
        const uint8_t *member = data + record * encoding->record_bytes + encoding->member_offset;
        memmove(data + record * member_bytes, member, member_bytes);
    }
    payload->buffer.size = records * member_bytes;
    return true;
}
