/* Changes a script a field at a time, so that nearly every input gets as far as the daemon's
 * checks. */
#include "base/memory.h"
#include "base/size.h"
#include "kernels/mix.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/script.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    TEXT_SIZE = 300, /* past the limit of a published name */
    WORD_LISTS = 127,
    WORDS_IN_LIST = 16,
};

static uint64_t random_state;

static size_t draw(size_t count)
{
    random_state = mix_in(random_state, count);
    return random_state % count;
}

static bool one_in(size_t count)
{
    return draw(count) == 0;
}

/* Small, or beside a power of two, where limits lie and sums overflow. */
static uint64_t edgy_integer(void)
{
    uint64_t size = one_in(2) ? draw(12) : (UINT64_C(1) << draw(64)) + draw(3) - 1;
    return one_in(8) ? -size : size;
}

static double edgy_real(void)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, 1e308, 5e-324, 0.5, 1e-6};
    return one_in(3) ? specials[draw(COUNT_OF(specials))] : (double)(int64_t)edgy_integer();
}

/* Half of the time, a word that this field has had in some other script. */
static char *mutate_text(const ProtobufCFieldDescriptor *field, const char *old)
{
    static char words[WORD_LISTS][WORDS_IN_LIST][TEXT_SIZE];
    char(*list)[TEXT_SIZE] = words[(uintptr_t)field % WORD_LISTS];
    char *text = script_allocate(TEXT_SIZE);
    if (one_in(2)) {
        memcpy(text, list[draw(WORDS_IN_LIST)], TEXT_SIZE);
    } else {
        snprintf(text, TEXT_SIZE, "%s", old);
        text[LLVMFuzzerMutate((uint8_t *)text, strlen(text), TEXT_SIZE - 1)] = '\0';
    }
    snprintf(list[draw(WORDS_IN_LIST)], TEXT_SIZE, "%s", old);
    return text;
}

static void mutate_bytes(ProtobufCBinaryData *bytes)
{
    size_t size_max = bytes->len + TEXT_SIZE;
    uint8_t *copy = script_allocate(size_max);
    bytes->data = bytes->len ? memcpy(copy, bytes->data, bytes->len) : copy;
    bytes->len = LLVMFuzzerMutate(copy, bytes->len, size_max);
}

static void mutate_message(ProtobufCMessage *message);

static void mutate_value(const ProtobufCFieldDescriptor *field, void *value, size_t size)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        mutate_message(*(ProtobufCMessage **)value);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        *(char **)value = mutate_text(field, *(char **)value);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        mutate_bytes(value);
    } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *(protobuf_c_boolean *)value = !*(protobuf_c_boolean *)value;
    } else if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        *(double *)value = edgy_real();
    } else if (one_in(4)) {
        LLVMFuzzerMutate(value, size, size);
    } else {
        memcpy(value, &(uint64_t){edgy_integer()}, size);
    }
}

/* Messages are where the rest is, and a oneof's other kinds would throw the present one away. */
static size_t weight_of(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    if (!values_of(message, field).count) {
        return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? 1 : 8;
    }
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) {
        return 8;
    }
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? 160 : 24;
}

static const ProtobufCFieldDescriptor *draw_field(ProtobufCMessage *message)
{
    const ProtobufCFieldDescriptor *chosen = NULL;
    size_t total = 0;
    for (unsigned index = 0; index < message->descriptor->n_fields; index++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[index];
        size_t weight = weight_of(message, field);
        total += weight;
        chosen = draw(total) < weight ? field : chosen;
    }
    return chosen;
}

/* Removes a value of a list, or puts a copy of one at any place. */
static void rearrange(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const struct values old = values_of(message, field);
    uint8_t *chosen = old.first + draw(old.count) * old.size;
    if (one_in(2)) {
        memmove(chosen, chosen + old.size,
                (size_t)(old.first + (old.count - 1) * old.size - chosen));
        --*(size_t *)((uint8_t *)message + field->quantifier_offset);
        return;
    }
    uint8_t *end = add_value(message, field);
    uint8_t *place = end - draw(old.count + 1) * old.size;
    memmove(place + old.size, place, (size_t)(end - place));
    memcpy(place, chosen, old.size);
}

static void mutate_message(ProtobufCMessage *message)
{
    const ProtobufCFieldDescriptor *field = draw_field(message);
    if (!field) {
        return;
    }
    const struct values values = values_of(message, field);
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
    if (!values.count || (is_list && one_in(12))) {
        mutate_value(field, add_value(message, field), values.size);
    } else if (is_list && one_in(5)) {
        rearrange(message, field);
    } else {
        mutate_value(field, values.first + draw(values.count) * values.size, values.size);
    }
}

static size_t pack_what_fits(Fuzz__Script *script, uint8_t *bytes, size_t size_max)
{
    script->base.n_unknown_fields = 0;
    while (fuzz__script__get_packed_size(script) > size_max) {
        script->n_steps--;
    }
    size_t size = fuzz__script__pack(script, bytes);
    script_forget();
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t size_max, unsigned seed)
{
    random_state = seed;
    Fuzz__Script *script = script_unpack(bytes, size);
    mutate_message(&script->base);
    return pack_what_fits(script, bytes, size_max);
}

/* The start of one script, and the end of another. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
                                 size_t other_size, uint8_t *bytes, size_t size_max, unsigned seed)
{
    random_state = seed;
    Fuzz__Script *script = script_unpack(one, one_size);
    const Fuzz__Script *rest = script_unpack(other, other_size);
    script->n_steps = draw(script->n_steps + 1);
    for (size_t index = draw(rest->n_steps + 1); index < rest->n_steps; index++) {
        *(Fuzz__Step **)add_value(&script->base, fuzz__script__descriptor.fields) =
            rest->steps[index];
    }
    return pack_what_fits(script, bytes, size_max);
}
