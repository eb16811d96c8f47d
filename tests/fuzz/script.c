#include "tests/fuzz/script.h"

#include "base/size.h"

#include <sanitizer/common_interface_defs.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static alignas(max_align_t) uint8_t arena[16 * MIB];
static size_t arena_used;

void expectation_failed(const char *function, const char *condition)
{
    /* The fuzzer closes standard error to be rid of the log, and keeps only the sanitizer's. */
    __sanitizer_report_error_summary(function);
    __sanitizer_report_error_summary(condition);
    abort();
}

void *script_allocate(size_t size)
{
    void *memory = arena + arena_used;
    arena_used += round_up(size, alignof(max_align_t));
    EXPECT(arena_used <= sizeof arena);
    return memset(memory, 0, size);
}

void script_forget(void)
{
    arena_used = 0;
}

static void *take(void *context, size_t size)
{
    return script_allocate(size);
}

static void keep(void *context, void *memory)
{
}

static void *new_message(const ProtobufCMessageDescriptor *type)
{
    void *message = script_allocate(type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

Fuzz__Script *script_unpack(const uint8_t *bytes, size_t size)
{
    Fuzz__Script *script =
        fuzz__script__unpack(&(ProtobufCAllocator){take, keep, NULL}, size, bytes);
    return script ? script : new_message(&fuzz__script__descriptor);
}

static size_t size_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static void *member_at(ProtobufCMessage *message, unsigned offset)
{
    return (uint8_t *)message + offset;
}

struct values values_of(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    struct values values = {member_at(message, field->offset), 1, size_of(field->type)};
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        values.first = *(uint8_t **)values.first;
        values.count = *(size_t *)member_at(message, field->quantifier_offset);
    } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        values.count = *(uint32_t *)member_at(message, field->quantifier_offset) == field->id;
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        values.count = *(void **)values.first != NULL;
    }
    return values;
}

void *add_value(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const struct values old = values_of(message, field);
    void *value = old.first;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        uint8_t *list = script_allocate((old.count + 1) * old.size);
        value = old.count ? mempcpy(list, old.first, old.count * old.size) : list;
        *(uint8_t **)member_at(message, field->offset) = list;
        *(size_t *)member_at(message, field->quantifier_offset) = old.count + 1;
    } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        *(uint32_t *)member_at(message, field->quantifier_offset) = field->id;
    }
    memset(value, 0, old.size);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        *(void **)value = new_message(field->descriptor);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        *(const char **)value = "";
    }
    return value;
}
