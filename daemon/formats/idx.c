/* MNIST's format: two zero bytes, a type, a rank, the sizes and the elements, all big-endian. */
#include "daemon/formats/array.h"
#include "daemon/formats/table.h"

#include "base/memory.h"

#include <endian.h>

static const struct {
    uint8_t code;
    enum dtype dtype;
} types[] = {
    {0x08, DTYPE_UINT8}, {0x09, DTYPE_INT8},    {0x0b, DTYPE_INT16},
    {0x0c, DTYPE_INT32}, {0x0d, DTYPE_FLOAT32}, {0x0e, DTYPE_FLOAT64},
};

static bool parse_preamble(const uint8_t bytes[4], enum dtype *dtype, uint32_t *rank)
{
    *rank = bytes[3];
    if (bytes[0] || bytes[1] || *rank == 0 || *rank > AXES_MAX) {
        return false;
    }
    for (size_t index = 0; index < COUNT_OF(types); index++) {
        if (types[index].code == bytes[2]) {
            *dtype = types[index].dtype;
            return true;
        }
    }
    return false;
}

static bool recognizes(const struct source *source)
{
    enum dtype dtype;
    uint32_t rank;
    return parse_preamble(source->head, &dtype, &rank);
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    struct stream *stream = &source->stream;
    struct array array = {0};
    struct member element = {.is_big_endian = true};
    parse_preamble(source->head, &element.dtype, &array.axes.count);
    element.bytes = dtypes[element.dtype].size;
    array.item_bytes = element.bytes;

    uint32_t header[1 + AXES_MAX];
    if (!stream_read(stream, header, (1 + array.axes.count) * sizeof header[0], error)) {
        return false;
    }
    for (uint32_t axis = 0; axis < array.axes.count; axis++) {
        array.axes.sizes[axis] = be32toh(header[1 + axis]);
    }
    return array_check(catalog, stream, &array, error) &&
           array_add_field(catalog, "data", stream, &array, &element, error);
}

const struct format format_idx = {
    .name = "idx",
    .description = "an idx file",
    .endings = (const char *const[]){".idx", "-ubyte", NULL},
    .may_be_gzipped = true,
    .recognizes = recognizes,
    .scan = scan,
};
