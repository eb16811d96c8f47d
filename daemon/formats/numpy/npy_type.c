#include "daemon/formats/numpy/npy_type.h"

#include "base/memory.h"
#include "base/size.h"

#include <stdlib.h>
#include <string.h>

/* The letters of a type string such as "<f4", where the number counts `unit` bytes. */
static const struct letter {
    char letter;
    enum dtype_kind kind;
    uint64_t unit; /* 0 if the items are not in the file one by one */
    const char *problem;
} letters[] = {
    {'b', KIND_BOOL, 1, NULL},
    {'i', KIND_SIGNED, 1, NULL},
    {'u', KIND_UNSIGNED, 1, NULL},
    {'f', KIND_FLOAT, 1, NULL},
    {'c', KIND_COMPLEX, 1, NULL},
    {'S', .unit = 1, .problem = "holds strings" USE_NUMBERS},
    {'U', .unit = 4, .problem = "holds strings" USE_NUMBERS},
    {'M', .unit = 1, .problem = "holds dates" USE_NUMBERS},
    {'m', .unit = 1, .problem = "holds durations" USE_NUMBERS},
    {'V', .unit = 1, .problem = "holds bytes of no stated type" USE_NUMBERS},
    {'O', .unit = 0, .problem = "holds Python objects, which gpufeed never unpickles" USE_NUMBERS},
};

static const struct letter unknown = {.problem =
                                          "holds a type that gpufeed does not know" USE_NUMBERS};

static bool reject_type(struct error *error)
{
    return fail(error, ERROR_DATA, "the header's 'descr' is not a type");
}

static const struct letter *find_letter(char letter)
{
    for (size_t index = 0; index < COUNT_OF(letters); index++) {
        if (letters[index].letter == letter) {
            return &letters[index];
        }
    }
    return &unknown;
}

/* The byte order is optional, and other writers than NumPy put '<' where it has '|'. */
static const char *skip_byte_order(const char *text)
{
    return *text && strchr("<>|=", *text) ? text + 1 : text;
}

static bool parse_type_string(const char *text, struct npy_type *type, struct error *error)
{
    struct member *member = &type->member;
    member->is_big_endian = *text == '>';
    text = skip_byte_order(text);

    const struct letter *letter = find_letter(*text);
    member->problem = letter->problem;
    if (!letter->unit) {
        type->is_opaque = true;
        return true;
    }
    char *rest = NULL;
    member->bytes = strtoull(text + 1, &rest, 10);
    if (member->bytes > UINT32_MAX || (*rest && *rest != '[')) { /* as in "<M8[ns]" */
        return reject_type(error);
    }
    member->bytes *= letter->unit;
    if (member->problem || dtype_from_kind(letter->kind, (uint32_t)member->bytes, &member->dtype)) {
        return true;
    }
    if ((letter->kind != KIND_FLOAT && letter->kind != KIND_COMPLEX) || member->bytes <= 8) {
        return reject_type(error);
    }
    member->problem = "holds long doubles, whose form differs between machines; save it as "
                      "float64 or complex128";
    return true;
}

/* A record as a whole. Only the outermost is taken apart into fields. */
static bool parse_record(const struct literal *entries, struct npy_type *type, struct error *error)
{
    type->member.problem = "holds records within records; save their members side by side";
    for (size_t index = 0; index < entries->count; index++) {
        const char *name = NULL;
        struct npy_type entry;
        if (!npy_parse_entry(&entries->items[index], &name, &entry, error)) {
            return false;
        }
        if (entry.is_opaque) {
            *type = entry;
            return true;
        }
        type->member.bytes += entry.member.bytes;
        if (type->member.bytes > SIZE_LIMIT) {
            return reject_type(error);
        }
    }
    return true;
}

/* Makes the type an array of what it was. */
static bool repeat(struct npy_type *type, const struct literal *shape, struct error *error)
{
    struct member *member = &type->member;
    struct axes axes;
    if (!npy_parse_axes(shape, &axes, error)) {
        return false;
    }
    if (!axes_scale(&axes, &member->bytes) || axes.count + member->axes.count > AXES_MAX) {
        return reject_type(error);
    }
    for (uint32_t axis = 0; axis < member->axes.count; axis++) {
        axes.sizes[axes.count++] = member->axes.sizes[axis];
    }
    member->axes = axes;
    return true;
}

bool npy_parse_type(const struct literal *description, struct npy_type *type, struct error *error)
{
    *type = (struct npy_type){0};
    if (description->kind == LITERAL_TEXT) {
        return parse_type_string(description->text, type, error);
    }
    if (description->kind == LITERAL_LIST) {
        return parse_record(description, type, error);
    }
    if (description->kind == LITERAL_TUPLE && description->count == 2) {
        return npy_parse_type(&description->items[0], type, error) &&
               repeat(type, &description->items[1], error);
    }
    return reject_type(error);
}

bool npy_parse_entry(const struct literal *entry, const char **name, struct npy_type *type,
                     struct error *error)
{
    /* (name, type) or (name, type, shape), where the name may be a pair of a title and a name. */
    if (entry->kind != LITERAL_TUPLE || entry->count < 2 || entry->count > 3) {
        return reject_type(error);
    }
    const struct literal *label = &entry->items[0];
    const struct literal *description = &entry->items[1];
    if (label->kind == LITERAL_TUPLE && label->count == 2) {
        label = &label->items[1];
    }
    if (label->kind != LITERAL_TEXT) {
        return reject_type(error);
    }
    bool is_padding = !*label->text && description->kind == LITERAL_TEXT &&
                      *skip_byte_order(description->text) == 'V';
    *name = is_padding ? NULL : label->text;
    return npy_parse_type(description, type, error) &&
           (entry->count == 2 || repeat(type, &entry->items[2], error));
}

bool npy_parse_axes(const struct literal *shape, struct axes *axes, struct error *error)
{
    bool is_shape = shape->kind == LITERAL_TUPLE && shape->count <= AXES_MAX;
    *axes = (struct axes){0};
    while (is_shape && axes->count < shape->count) {
        const struct literal *size = &shape->items[axes->count];
        is_shape = size->kind == LITERAL_NUMBER;
        axes->sizes[axes->count++] = size->number;
    }
    if (!is_shape) {
        return fail(error, ERROR_DATA, "a shape in the header is not a tuple of at most %d sizes",
                    AXES_MAX);
    }
    return true;
}
