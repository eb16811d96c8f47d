/* Protobuf's wire format, read in place. protobuf-c would copy each image out of its record. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
};

/* What is left of a message. */
struct wire {
    const uint8_t *next;
    const uint8_t *end;
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    struct wire value; /* without its tag and length */
};

static inline uint64_t wire_size(struct wire wire)
{
    return (uint64_t)(wire.end - wire.next);
}

static inline bool wire_read_varint(struct wire *wire, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && wire->next < wire->end; shift += 7) {
        const uint8_t byte = *wire->next++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

/* False if the message is malformed. */
static inline bool wire_read_field(struct wire *wire, struct wire_field *field)
{
    uint64_t tag = 0;
    if (!wire_read_varint(wire, &tag) || tag >> 3 == 0) {
        return false;
    }
    field->number = tag >> 3;
    field->type = (enum wire_type)(tag & 7);

    uint64_t size = 0;
    switch (field->type) {
    case WIRE_VARINT:
        field->value = *wire;
        if (!wire_read_varint(wire, &size)) {
            return false;
        }
        field->value.end = wire->next;
        return true;
    case WIRE_BYTES:
        if (!wire_read_varint(wire, &size)) {
            return false;
        }
        break;
    case WIRE_32_BITS:
        size = 4;
        break;
    case WIRE_64_BITS:
        size = 8;
        break;
    default:
        return false;
    }
    if (size > wire_size(*wire)) {
        return false;
    }
    field->value = (struct wire){wire->next, wire->next + size};
    wire->next += size;
    return true;
}
