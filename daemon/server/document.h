/* A YAML file that a person wrote. Each error begins with the file, the line and the full key. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <yaml.h>

enum {
    DOCUMENT_BYTES_MAX = 1 << 20,
    DOCUMENT_DEPTH_MAX = 16,
    DOCUMENT_REFERENCES_MAX = 1024, /* anchors, aliases and tags together */
};

struct document {
    const char *path;
    yaml_document_t tree;
};

struct value {
    struct document *document;
    yaml_node_t *node; /* NULL if the key is left out or nothing follows it */
    bool is_written;   /* the key is there, even if nothing follows it */
    size_t line;
    char key[96]; /* such as datasets[1].groups */
};

/* `path` must outlive the document. On failure there is nothing to close. */
MUST_CHECK bool document_open(struct document *document, const char *path, struct value *root,
                              struct error *error);
void document_close(struct document *document);

/* Puts the value's place before the message, and returns false. */
bool value_blame(const struct value *value, struct error *error);

#define fail_at(value, error, ...) \
    (error_set(error, ERROR_INVALID, __VA_ARGS__), value_blame(value, error), false)

/* Gives a member for each of the keys. Any other key is an error, as is one that comes twice. */
MUST_CHECK bool value_members(const struct value *value, const char *const keys[], size_t count,
                              struct value members[], struct error *error);

/* Nothing counts as an empty list, and anything that is not a list as a list of itself. */
MUST_CHECK bool value_count(const struct value *value, size_t most, size_t *count,
                            struct error *error);
struct value value_item(const struct value *value, size_t index);

/* The text lives as long as the document. Nothing is an error, and so is an empty text. */
MUST_CHECK bool value_text(const struct value *value, const char **text, struct error *error);

MUST_CHECK bool value_number(const struct value *value, uint64_t least, uint64_t most,
                             uint64_t *number, struct error *error);

bool value_is_list(const struct value *value);

/* Whether the value is this word, in any case. */
bool value_is(const struct value *value, const char *word);
bool value_is_true(const struct value *value);
bool value_is_false(const struct value *value);
