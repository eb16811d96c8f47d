#include "daemon/formats/catalog.h"

#include "base/memory.h"
#include "daemon/io/stamp.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct catalog *catalog_create(const char *root, struct error *error)
{
    struct catalog *catalog = allocate(1, sizeof *catalog, error);
    if (!catalog) {
        return NULL;
    }
    catalog->root = duplicate(root, error);
    if (!catalog->root) {
        free(catalog);
        return NULL;
    }
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    if (!catalog) {
        return;
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        free(catalog->fields[index].name);
        free(catalog->fields[index].values);
        free(catalog->fields[index].problem);
    }
    for (size_t index = 0; index < catalog->class_count; index++) {
        free(catalog->classes[index]);
    }
    free(catalog->root);
    free(catalog->fields);
    free(catalog->files);
    free(catalog->names);
    free(catalog->classes);
    free(catalog->warning);
    free(catalog);
}

static bool check_new_field(const struct catalog *catalog, const char *name, struct error *error)
{
    if (catalog->field_count == FIELDS_MAX) {
        return fail(error, ERROR_DATA, "there are more than %d fields", FIELDS_MAX);
    }
    if (strlen(name) > FIELD_NAME_MAX) {
        return fail(error, ERROR_DATA, "a field's name has %zu bytes, and the limit is %d",
                    strlen(name), FIELD_NAME_MAX);
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!strcmp(catalog->fields[index].name, name)) {
            return fail(error, ERROR_DATA, "two fields are named '%s'", name);
        }
    }
    return true;
}

struct field *catalog_add_field(struct catalog *catalog, const char *name, struct error *error)
{
    if (!check_new_field(catalog, name, error) ||
        !reserve_items(&catalog->fields, &catalog->field_capacity, catalog->field_count + 1,
                       sizeof *catalog->fields, error)) {
        return NULL;
    }
    struct field *field = &catalog->fields[catalog->field_count];
    *field = (struct field){.name = duplicate(name, error)};
    if (!field->name) {
        return NULL;
    }
    catalog->field_count++;
    return field;
}

bool catalog_add_file(struct catalog *catalog, const char *name, const struct stat *status,
                      struct error *error)
{
    if (catalog->file_count == FILES_MAX) {
        return fail(error, ERROR_DATA, "there are more than %d files", FILES_MAX);
    }
    if (catalog->watch && catalog->watch->is_cancelled) {
        return fail(error, ERROR_INTERRUPTED, "nobody waits for the scan any more");
    }
    if (catalog->watch) {
        catalog->watch->files++;
    }
    size_t size = strlen(name) + 1;
    if (!reserve_items(&catalog->files, &catalog->file_capacity, catalog->file_count + 1,
                       sizeof *catalog->files, error) ||
        !reserve_items(&catalog->names, &catalog->names_capacity, catalog->names_size + size, 1,
                       error)) {
        return false;
    }
    catalog->files[catalog->file_count++] = (struct catalog_file){
        .name = catalog->names_size,
        .size = (uint64_t)status->st_size,
        .stamp = stamp_of(status, catalog->stamps_have_inodes),
    };
    catalog->changes += stamp_of_time(status->st_ctim);
    catalog->modifications += stamp_of_time(status->st_mtim);
    memcpy(catalog->names + catalog->names_size, name, size);
    catalog->names_size += size;
    return true;
}

bool catalog_add_class(struct catalog *catalog, const char *name, struct error *error)
{
    if (!reserve_items(&catalog->classes, &catalog->class_capacity, catalog->class_count + 1,
                       sizeof *catalog->classes, error)) {
        return false;
    }
    char *copy = duplicate(name, error);
    if (!copy) {
        return false;
    }
    catalog->classes[catalog->class_count++] = copy;
    return true;
}

bool catalog_warn(struct catalog *catalog, struct error *error, const char *format, ...)
{
    char line[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    char *earlier = catalog->warning;
    catalog->warning =
        earlier ? format_text(error, "%s. Also, %s", earlier, line) : duplicate(line, error);
    free(earlier);
    return catalog->warning != NULL;
}

const char *catalog_name(const struct catalog *catalog, size_t file)
{
    assert(file < catalog->file_count);
    return catalog->names + catalog->files[file].name;
}

char *catalog_path(const struct catalog *catalog, size_t file, struct error *error)
{
    const char *name = catalog_name(catalog, file);
    const char *separator = *catalog->root && *name ? "/" : "";
    return format_text(error, "%s%s%s", catalog->root, separator, name);
}

uint64_t catalog_bytes(const struct catalog *catalog)
{
    uint64_t bytes = sizeof *catalog + catalog->field_count * sizeof *catalog->fields +
                     catalog->file_count * sizeof *catalog->files + catalog->names_size;
    for (size_t index = 0; index < catalog->field_count; index++) {
        const struct field *field = &catalog->fields[index];
        uint64_t values = 0;
        if (field->values && shape_bytes(&field->encoding.shape, field->rows, &values)) {
            bytes += values;
        }
    }
    for (size_t index = 0; index < catalog->class_count; index++) {
        bytes += sizeof *catalog->classes + strlen(catalog->classes[index]) + 1;
    }
    return bytes;
}

/* Each part seeds the hash of the next, so no bytes can slide from one part to another. */
static void mix_number(uint64_t *hash, uint64_t number)
{
    *hash = XXH3_64bits_withSeed(&number, sizeof number, *hash);
}

static void mix_text(uint64_t *hash, const char *text)
{
    *hash = XXH3_64bits_withSeed(text, strlen(text), *hash);
}

static void mix_field(uint64_t *hash, const struct field *field)
{
    const struct shape *shape = &field->encoding.shape;
    mix_text(hash, field->name);
    mix_number(hash, field->rows);
    /* By name, since checkpoints keep a signature for longer than an enum keeps its numbers. */
    mix_text(hash, dtypes[shape->dtype].name);
    mix_number(hash, shape->rank);
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        mix_number(hash, (uint64_t)shape->sizes[axis]);
    }
}

uint64_t catalog_signature(const struct catalog *catalog)
{
    uint64_t hash = 0;
    mix_number(&hash, catalog->field_count);
    for (size_t index = 0; index < catalog->field_count; index++) {
        mix_field(&hash, &catalog->fields[index]);
    }
    mix_number(&hash, catalog->class_count);
    for (size_t index = 0; index < catalog->class_count; index++) {
        mix_text(&hash, catalog->classes[index]);
    }
    for (size_t file = 0; file < catalog->file_count; file++) {
        const char *name = catalog_name(catalog, file);
        mix_text(&hash, *catalog->root ? name : basename(name));
        mix_number(&hash, catalog->files[file].size);
    }
    if (catalog->fingerprint) {
        mix_number(&hash, catalog->fingerprint);
    }
    return hash;
}

uint64_t catalog_origin(const struct catalog *catalog)
{
    uint64_t hash = 0;
    mix_text(&hash, catalog->root);
    for (size_t file = 0; !*catalog->root && file < catalog->file_count; file++) {
        mix_text(&hash, catalog_name(catalog, file));
    }
    return hash;
}

uint64_t catalog_version(const struct catalog *catalog)
{
    uint64_t hash = 0;
    mix_text(&hash, catalog->root);
    mix_number(&hash, catalog->changes);
    for (size_t file = 0; file < catalog->file_count; file++) {
        mix_text(&hash, catalog_name(catalog, file));
        mix_number(&hash, catalog->files[file].size);
        mix_number(&hash, catalog->files[file].stamp);
    }
    return hash;
}

struct extent catalog_locate(const struct catalog *catalog, const struct field *field,
                             uint64_t first_row, uint64_t rows)
{
    assert(first_row + rows <= field->rows);
    if (field->layout == LAYOUT_FILES) {
        assert(rows == 1);
        return (struct extent){.file = first_row, .bytes = catalog->files[first_row].size};
    }
    if (field->layout == LAYOUT_WHOLE) {
        assert(rows == field->rows);
        return (struct extent){field->file, field->offset, field->stored_bytes};
    }
    assert(field->layout == LAYOUT_ROWS);
    return (struct extent){
        .file = field->file,
        .offset = field->offset + first_row * field->stored_bytes,
        .bytes = rows * field->stored_bytes,
    };
}
