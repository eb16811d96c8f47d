/* Scripts in memory, and their fields by reflection, so that a new request needs no code here. */
#pragma once

#include "tests/fuzz/script.pb-c.h"

#include <stdbool.h>

/* Aborts, in a way that the fuzzer takes for a finding. */
#define EXPECT(condition) ((condition) ? (void)0 : expectation_failed(__func__, #condition))

_Noreturn void expectation_failed(const char *function, const char *condition);

/* Zeroed. It lasts until script_forget, so parts of scripts may be shared and dropped freely. */
void *script_allocate(size_t size);
void script_forget(void);

/* An empty script if the bytes are not one. */
Fuzz__Script *script_unpack(const uint8_t *bytes, size_t size);

/* The values that a message has for a field: none, one, or those of a list. */
struct values {
    uint8_t *first;
    size_t count;
    size_t size; /* of each */
};

struct values values_of(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* Gives a field one more value, or a first one, and returns it. */
void *add_value(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);
