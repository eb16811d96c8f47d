/* The Python literals that an npy header is written in, as Python 2 and 3 print them. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    LITERAL_DEPTH_MAX = 64
};

enum literal_kind {
    LITERAL_NONE,
    LITERAL_BOOL,
    LITERAL_NUMBER, /* whole and not negative; UINT64_MAX stands for any larger */
    LITERAL_TEXT,
    LITERAL_TUPLE,
    LITERAL_LIST,
    LITERAL_DICT, /* its items are a key, its value, the next key and so on */
};

struct literal {
    enum literal_kind kind;
    uint64_t number;
    char *text; /* UTF-8 */
    struct literal *items;
    size_t count;
};

/* `source` is Latin-1 unless `is_utf8`. The literal is the caller's to destroy either way. */
MUST_CHECK bool literal_parse(struct literal *literal, const char *source, bool is_utf8,
                              struct error *error);
void literal_destroy(struct literal *literal);

/* The value under `key`, or NULL if there is none or this is no dict. */
const struct literal *literal_find(const struct literal *dict, const char *key);
