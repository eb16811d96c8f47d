#include "daemon/formats/shards/image_members.h"

#include "base/memory.h"
#include "daemon/formats/shards/parts.h"

#include <stdlib.h>
#include <string.h>

/* The images whose name, up to its last dot, is that of `name`. They are sought from `field` on. */
static struct field *find_kin(const struct catalog *catalog, const char *name, struct field *field)
{
    const size_t stem = strlen(name) - strlen("image");
    for (; field < catalog->fields + catalog->field_count; field++) {
        if (!field->problem && field_is_images(field) && !strncmp(field->name, name, stem) &&
            !strchr(field->name + stem, '.')) {
            return field;
        }
    }
    return NULL;
}

/* A part has no extents if its shard lacks the field. */
static bool overlap(struct field *one, struct field *other)
{
    const struct field *theirs = parts_begin(other);
    for (const struct field *part = parts_begin(one); part < parts_end(one); part++, theirs++) {
        for (uint64_t row = 0; theirs->extents && row < part->extent_count; row++) {
            if (part->extents[row].file != FILE_ABSENT &&
                theirs->extents[row].file != FILE_ABSENT) {
                return true;
            }
        }
    }
    return false;
}

static bool are_alternatives(const struct catalog *catalog, const char *name, struct field *first)
{
    for (struct field *one = first; one; one = find_kin(catalog, name, one + 1)) {
        for (struct field *other = find_kin(catalog, name, one + 1); other;
             other = find_kin(catalog, name, other + 1)) {
            if (overlap(one, other)) {
                return false;
            }
        }
    }
    return find_kin(catalog, name, first + 1) != NULL;
}

/* Moves the samples of `other` to `field`, which comes before it, and removes it. */
static void absorb(struct catalog *catalog, struct field *field, struct field *other)
{
    struct field *theirs = parts_begin(other);
    for (struct field *part = parts_begin(field); part < parts_end(field); part++, theirs++) {
        if (!part->extents) {
            *part = *theirs;
            *theirs = (struct field){0};
        }
        for (uint64_t row = 0; row < theirs->extent_count; row++) {
            if (theirs->extents[row].file != FILE_ABSENT) {
                part->extents[row] = theirs->extents[row];
            }
        }
    }
    field_finalize(other);
    catalog->field_count--;
    memmove(other, other + 1,
            (size_t)(catalog->fields + catalog->field_count - other) * sizeof *other);
}

static bool unite(struct catalog *catalog, struct field *field, struct error *error)
{
    const char *dot = strrchr(field->name, '.');
    char *name =
        format_text(error, "%.*simage", dot ? (int)(dot + 1 - field->name) : 0, field->name);
    if (!name) {
        return false;
    }
    if (find_kin(catalog, name, catalog->fields) != field || catalog_find_field(catalog, name) ||
        strlen(name) > FIELD_NAME_MAX || !are_alternatives(catalog, name, field)) {
        free(name);
        return true;
    }
    for (struct field *other = find_kin(catalog, name, field + 1); other;
         other = find_kin(catalog, name, other)) {
        absorb(catalog, field, other);
    }
    free(field->name);
    field->name = name;
    return true;
}

bool image_members_unite(struct catalog *catalog, struct error *error)
{
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!unite(catalog, &catalog->fields[index], error)) {
            return false;
        }
    }
    return true;
}
