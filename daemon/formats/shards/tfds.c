#include "daemon/formats/shards/tfds.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/shards/example_fields.h"
#include "daemon/formats/shards/shards.h"
#include "daemon/formats/source.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INFO_NAME "dataset_info.json"
#define FEATURES_NAME "features.json"
#define LABELS_ENDING ".labels.txt"
#define LABELS_NAME "label" LABELS_ENDING

/* The 21,841 names of the whole of ImageNet take 0.2 MiB. */
#define DESCRIPTION_BYTES_MAX (16 * MIB)

/* ---- Listing ---- */

struct companions {
    bool has_info;
    bool has_features;
    size_t label_files;
    char labels[NAME_MAX + 1];
};

static void note_entry(struct companions *companions, const char *name)
{
    companions->has_info |= !strcmp(name, INFO_NAME);
    companions->has_features |= !strcmp(name, FEATURES_NAME);
    if (*name != '.' && name_ends_with(name, LABELS_ENDING) &&
        strcmp(companions->labels, LABELS_NAME) != 0) {
        companions->label_files++;
        snprintf(companions->labels, sizeof companions->labels, "%s", name);
    }
}

static bool add_companion(struct catalog *catalog, DIR *folder, const char *name,
                          struct error *error)
{
    const char *shard = catalog_name(catalog, 0);
    char *path = format_text(error, "%.*s%s", (int)(basename(shard) - shard), shard, name);
    struct stat status;
    const bool is_added = path &&
                          (guard_stat(catalog_guard(catalog), dirfd(folder), name, &status) ||
                           guard_explain(errno, error)) &&
                          source_check_regular(&status, error) &&
                          catalog_add_file(catalog, path, &status, error);
    free(path);
    return is_added || fail_within(error, "'%s'", name);
}

static bool choose_in(struct catalog *catalog, DIR *folder, struct error *error)
{
    struct companions companions = {0};
    errno = 0;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        note_entry(&companions, entry->d_name);
    }
    if (errno) {
        return fail_system(error, errno, "cannot list it");
    }
    /* A dataset has one list of classes, so of several only that of 'label' will do. */
    const bool has_classes = companions.label_files == 1 || !strcmp(companions.labels, LABELS_NAME);
    if (!shards_choose(catalog, companions.has_info, error)) {
        return false;
    }
    return !companions.has_info ||
           ((!companions.has_features || add_companion(catalog, folder, FEATURES_NAME, error)) &&
            (!has_classes || add_companion(catalog, folder, companions.labels, error)));
}

bool tfds_choose(struct catalog *catalog, struct error *error)
{
    char *path = catalog_path(catalog, 0, error);
    if (!path) {
        return false;
    }
    strrchr(path, '/')[1] = '\0';
    DIR *folder = opendir(path);
    const int cause = errno;
    free(path);
    if (!folder) {
        return guard_explain(cause, error);
    }
    const bool is_done = guard_admit(catalog_guard(catalog), dirfd(folder), error) &&
                         choose_in(catalog, folder, error);
    closedir(folder);
    return is_done;
}

/* ---- Features ---- */

struct visit {
    struct catalog *catalog;
    char name[FIELD_NAME_MAX + 1];
};

/* Protobuf's JSON has 64-bit numbers as strings. -1 is a size that varies, as it is here. */
static bool add_axis(struct shape *shape, const json_t *size)
{
    const char *text = json_string_value(size);
    if (!text || shape->rank == SAMPLE_RANK_MAX) {
        return false;
    }
    shape->sizes[shape->rank] = strtoll(text, NULL, 10);
    return shape->sizes[shape->rank++] >= SIZE_VARIES;
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* `shape` has the axis of the sequence that the tensor is in, if there is one. */
static void apply_tensor(struct field *field, const json_t *tensor, struct shape shape)
{
    const char *encoding = text_at(tensor, "encoding");
    const bool is_raw = shape.rank == 0 && !strcasecmp(encoding, "bytes");
    const json_t *sizes = json_object_get(json_object_get(tensor, "shape"), "dimensions");
    bool is_plain = dtype_from_name(text_at(tensor, "dtype"), &shape.dtype);
    for (size_t axis = 0; is_plain && axis < json_array_size(sizes); axis++) {
        is_plain = add_axis(&shape, json_array_get(sizes, axis));
    }
    if (is_plain) {
        example_field_reshape(field, &shape, is_raw);
    }
}

static void apply_leaf(const struct visit *visit, const json_t *feature, struct shape shape)
{
    static const char *const tensors[] = {"tensor", "audio", "boundingBox"};
    struct field *field = catalog_find_field(visit->catalog, visit->name);
    if (field && json_object_get(feature, "classLabel")) {
        shape.dtype = DTYPE_INT64;
        example_field_reshape(field, &shape, false);
    }
    for (size_t index = 0; field && index < COUNT_OF(tensors); index++) {
        const json_t *tensor = json_object_get(feature, tensors[index]);
        if (tensor) {
            apply_tensor(field, tensor, shape);
        }
    }
}

/* Sequences within sequences are stored as ragged tensors, under other names. */
static void apply_feature(struct visit *visit, const json_t *feature, const json_t *length)
{
    const json_t *sequence = json_object_get(feature, "sequence");
    json_t *members = json_object_get(json_object_get(feature, "featuresDict"), "features");
    struct shape shape = {0};
    if (sequence && !length && json_object_get(sequence, "length")) {
        apply_feature(visit, json_object_get(sequence, "feature"),
                      json_object_get(sequence, "length"));
    } else if (!members && (!length || add_axis(&shape, length))) {
        apply_leaf(visit, feature, shape);
    }

    const size_t used = strlen(visit->name);
    const size_t room = sizeof visit->name - used;
    const char *key = NULL;
    const json_t *member = NULL;
    json_object_foreach(members, key, member)
    {
        if ((size_t)snprintf(visit->name + used, room, "%s%s", used ? "/" : "", key) < room) {
            apply_feature(visit, member, length);
        }
        visit->name[used] = '\0';
    }
}

static bool apply_features(struct catalog *catalog, const char *text, size_t size,
                           struct error *error)
{
    json_error_t cause;
    json_t *root = json_loadb(text, size, 0, &cause);
    /* jansson leaves no text where it has found no memory. */
    if (!root && (!*cause.text || json_error_code(&cause) == json_error_out_of_memory)) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    if (!root) {
        return fail(error, ERROR_DATA, "line %d: %s; replace the file", cause.line, cause.text);
    }
    struct visit visit = {.catalog = catalog};
    apply_feature(&visit, root, NULL);
    json_decref(root);
    return true;
}

/* As TensorFlow Datasets reads them: stripped, and without empty lines. */
static bool add_classes(struct catalog *catalog, char *text, struct error *error)
{
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        line += strspn(line, " \t\r");
        for (size_t size = strlen(line); size && isspace((unsigned char)line[size - 1]); size--) {
            line[size - 1] = '\0';
        }
        if (*line && !catalog_add_class(catalog, line, error)) {
            return false;
        }
    }
    return true;
}

bool tfds_apply(struct catalog *catalog, struct error *error)
{
    for (size_t file = catalog->source_count; file < catalog->file_count; file++) {
        const bool is_labels = name_ends_with(catalog_name(catalog, file), LABELS_ENDING);
        size_t size = 0;
        char *text = source_read_file(catalog, file, DESCRIPTION_BYTES_MAX, &size, error);
        const bool is_done = text && (is_labels ? add_classes(catalog, text, error)
                                                : apply_features(catalog, text, size, error));
        free(text);
        if (!is_done) {
            return catalog_blame(catalog, file, error);
        }
    }
    return true;
}
