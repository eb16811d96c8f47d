#include "daemon/formats/shards/npy_sample.h"

#include "base/size.h"
#include "daemon/codecs/promote.h"
#include "daemon/codecs/varying.h"
#include "daemon/formats/numpy/npy.h"
#include "daemon/formats/shards/collector.h"

#include <string.h>

struct unread {
    const uint8_t *data;
    uint64_t size;
};

static bool read_memory(void *handle, void *target, size_t *size, struct error *error)
{
    (void)error;
    struct unread *unread = handle;
    *size = MIN(*size, unread->size);
    memcpy(target, unread->data, *size);
    unread->data += *size;
    unread->size -= *size;
    return true;
}

bool npy_sample_parse(const uint8_t *head, uint64_t head_size, uint64_t file_bytes,
                      struct npy_sample *sample, struct error *error)
{
    struct unread unread = {head, head_size};
    struct stream stream = {.read = read_memory, .handle = &unread, .size = file_bytes};
    struct array array;
    struct member member;
    if (!npy_read_header(&stream, &array, &member, error)) {
        return false;
    }
    if (array.has_records) {
        return fail(error, ERROR_DATA, "it holds records; save each of their members by itself");
    }
    if (member.problem) {
        return fail(error, ERROR_DATA, "it %s", member.problem);
    }
    if (array.axes.count > SAMPLE_RANK_MAX) {
        return fail(error, ERROR_DATA, "it has more than %d axes; reshape it", SAMPLE_RANK_MAX);
    }
    *sample = (struct npy_sample){
        .shape = {.dtype = member.dtype, .rank = array.axes.count},
        .is_fortran = array.is_fortran,
        .is_big_endian = member.is_big_endian,
        .offset = stream.position,
        .bytes = member.bytes,
    };
    if (!axes_scale(&array.axes, &sample->bytes) ||
        (array.axes.count && array.axes.sizes[0] > UINT32_MAX)) {
        return fail(error, ERROR_DATA, "it " PROBLEM_SIZE);
    }
    for (uint32_t axis = 0; axis < array.axes.count; axis++) {
        sample->shape.sizes[axis] = (int64_t)array.axes.sizes[axis];
    }
    return stream_check_room(&stream, sample->bytes, error);
}

bool codec_npy_sample(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    struct buffer *buffer = &payload->buffer;
    struct npy_sample sample;
    if (!npy_sample_parse(buffer->data, buffer->size, buffer->size, &sample, error)) {
        return false;
    }
    memmove(buffer->data, buffer->data + sample.offset, sample.bytes);
    buffer->size = sample.bytes;
    if (shape_is_padded(&encoding->shape) && shape_is_empty_list(&sample.shape)) {
        return true;
    }

    struct encoding stored = {.shape = sample.shape};
    if (sample.is_big_endian) {
        encoding_add(&stored, codec_byte_swap);
    }
    if (sample.is_fortran && sample.bytes) {
        encoding_add(&stored, codec_transpose);
    }
    const enum dtype common = encoding->shape.dtype;
    return picture_of_shape(&encoding->shape, &sample.shape, &payload->picture, error) &&
           encoding_decode(&stored, payload, error) &&
           (sample.shape.dtype == common ||
            buffer_promote(buffer, sample.shape.dtype, common, error));
}
