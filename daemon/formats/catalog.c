#include "daemon/formats/catalog.h"

#include "base/memory.h"
#include "daemon/formats/grid.h"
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
    pthread_mutex_init(&catalog->stash.mutex, NULL);
    return catalog;
}

void field_finalize(struct field *field)
{
    for (size_t index = 0; index < field->part_count; index++) {
        field_finalize(&field->parts[index]);
    }
    for (size_t index = 0; index < field->class_count; index++) {
        free(field->classes[index]);
    }
    free((void *)field->classes);
    free(field->parts);
    free(field->grid);
    free(field->extents);
    free(field->values);
    free(field->problem);
    free(field->name);
}

void field_make_images(struct field *field)
{
    field->encoding = (struct encoding){
        .chain = {codec_image},
        .shape = {DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, 3}},
    };
}

void catalog_destroy(struct catalog *catalog)
{
    if (!catalog) {
        return;
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        field_finalize(&catalog->fields[index]);
    }
    catalog_forget_classes(catalog);
    spool_destroy(catalog->stash.spool);
    pthread_mutex_destroy(&catalog->stash.mutex);
    options_finalize(&catalog->options);
    free(catalog->store_ends);
    free(catalog->keys);
    free(catalog->root);
    free(catalog->fields);
    free(catalog->files);
    free(catalog->names);
    free(catalog->classes);
    free(catalog->warning);
    free(catalog);
}

bool catalog_check_wanted(const struct catalog *catalog, struct error *error)
{
    return !catalog->watch || !catalog->watch->is_cancelled ||
           fail(error, ERROR_INTERRUPTED, "nobody waits for the scan any more");
}

struct field *catalog_find_field(const struct catalog *catalog, const char *name)
{
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!strcmp(catalog->fields[index].name, name)) {
            return &catalog->fields[index];
        }
    }
    return NULL;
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
    return !catalog_find_field(catalog, name) ||
           fail(error, ERROR_DATA, "two fields are named '%s'", name);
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

bool catalog_add_problem(struct catalog *catalog, const char *name, const char *problem,
                         struct error *error)
{
    struct field *field = catalog_add_field(catalog, name, error);
    if (!field) {
        return false;
    }
    field->problem = duplicate(problem, error);
    return field->problem != NULL;
}

static bool add_name(struct catalog *catalog, const char *name, size_t *place, struct error *error)
{
    size_t size = strlen(name) + 1;
    if (!reserve_items(&catalog->names, &catalog->names_capacity, catalog->names_size + size, 1,
                       error)) {
        return false;
    }
    *place = catalog->names_size;
    memcpy(catalog->names + *place, name, size);
    catalog->names_size += size;
    return true;
}

bool catalog_add_file(struct catalog *catalog, const char *name, const struct stat *status,
                      struct error *error)
{
    if (catalog->file_count == FILES_MAX) {
        return fail(error, ERROR_DATA, "there are more than %d files", FILES_MAX);
    }
    struct catalog_file file = {
        .size = (uint64_t)status->st_size,
        .stamp = stamp_of(status, catalog->stamps_have_inodes),
    };
    if (!catalog_check_wanted(catalog, error) ||
        !reserve_items(&catalog->files, &catalog->file_capacity, catalog->file_count + 1,
                       sizeof *catalog->files, error) ||
        !add_name(catalog, name, &file.name, error)) {
        return false;
    }
    catalog->watch->files++;
    catalog->files[catalog->file_count++] = file;
    catalog->changes += stamp_of_time(status->st_ctim);
    catalog->modifications += stamp_of_time(status->st_mtim);
    return true;
}

bool catalog_add_key(struct catalog *catalog, const char *key, struct error *error)
{
    bool is_added = reserve_items(&catalog->keys, &catalog->key_capacity, catalog->key_count + 1,
                                  sizeof *catalog->keys, error) &&
                    add_name(catalog, key, &catalog->keys[catalog->key_count], error);
    catalog->key_count += is_added;
    return is_added;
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

void catalog_forget_classes(struct catalog *catalog)
{
    while (catalog->class_count > 0) {
        free(catalog->classes[--catalog->class_count]);
    }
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

bool name_ends_with(const char *name, const char *ending)
{
    size_t length = strlen(name);
    size_t size = strlen(ending);
    return length >= size && !strcasecmp(name + length - size, ending);
}

const char *catalog_name(const struct catalog *catalog, size_t file)
{
    assert(file < catalog->file_count);
    return catalog->names + catalog->files[file].name;
}

char *catalog_path(const struct catalog *catalog, size_t file, struct error *error)
{
    const char *name = catalog_name(catalog, file);
    if (*name == '/') {
        return duplicate(name, error);
    }
    return format_text(error, "%s%s%s", catalog->root, *name ? "/" : "", name);
}

bool catalog_blame(const struct catalog *catalog, size_t file, struct error *error)
{
    const char *name = catalog_name(catalog, file);
    return fail_within(error, *name == '/' ? "%s" : "'%s'", name);
}

char *catalog_sample_name(const struct catalog *catalog, uint64_t row, struct error *error)
{
    return catalog->key_count ? duplicate(catalog_key(catalog, row), error)
                              : catalog_path(catalog, row, error);
}

static uint64_t field_bytes(const struct field *field)
{
    uint64_t bytes = sizeof *field + field->extent_count * sizeof *field->extents +
                     (field->grid ? sizeof *field->grid : 0);
    uint64_t values = 0;
    if (field->values && shape_bytes(&field->encoding.shape, field->rows, &values)) {
        bytes += values;
    }
    for (size_t index = 0; index < field->part_count; index++) {
        bytes += field_bytes(&field->parts[index]);
    }
    for (size_t index = 0; index < field->class_count; index++) {
        bytes += sizeof *field->classes + strlen(field->classes[index]) + 1;
    }
    return bytes;
}

uint64_t catalog_bytes(const struct catalog *catalog)
{
    uint64_t bytes = sizeof *catalog + catalog->file_count * sizeof *catalog->files +
                     catalog->key_count * sizeof *catalog->keys + catalog->names_size;
    for (size_t index = 0; index < catalog->field_count; index++) {
        bytes += field_bytes(&catalog->fields[index]);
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
    for (size_t index = 0; index < field->class_count; index++) {
        mix_text(hash, field->classes[index]);
    }
    if (field->layout == LAYOUT_PACKED) {
        mix_number(hash, field->encoding.applies_exif);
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
        mix_text(&hash, *name == '/' ? basename(name) : name);
        mix_number(&hash, catalog->files[file].size);
    }
    if (catalog->fingerprint) {
        mix_number(&hash, catalog->fingerprint);
    }
    if (options_hash(&catalog->options)) {
        mix_number(&hash, options_hash(&catalog->options));
    }
    return hash;
}

uint64_t catalog_shards(const struct catalog *catalog, const struct field *field)
{
    uint64_t hash = 0;
    for (size_t index = 0; field->part_count > 1 && index < field->part_count; index++) {
        const char *name = basename(catalog_name(catalog, field->parts[index].source));
        hash = XXH3_64bits_withSeed(name, strcspn(name, "."), hash);
        mix_number(&hash, field->parts[index].rows);
    }
    return hash;
}

uint64_t catalog_origin(const struct catalog *catalog)
{
    uint64_t hash = options_hash(&catalog->options);
    mix_text(&hash, catalog->root);
    const size_t named = catalog->store_ends ? catalog->source_count : catalog->file_count;
    for (size_t file = 0; !*catalog->root && file < named; file++) {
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
