#include "daemon/cache/description.h"

#include "base/memory.h"
#include "daemon/cache/packed.h"

#include <stdlib.h>
#include <string.h>

enum {
    NAME_BYTES_MAX = 255,
    GROUPS_MAX = 256,
};

struct catalog *description_begin(const Gpufeed__Publish *description, bool is_published,
                                  struct error *error)
{
    struct catalog *catalog = catalog_create(is_published ? "" : description->name, error);
    for (size_t index = 0; catalog && index < description->n_classes; index++) {
        if (!catalog_add_class(catalog, description->classes[index], error)) {
            catalog_destroy(catalog);
            return NULL;
        }
    }
    if (catalog) {
        catalog->format = is_published ? "published" : "kept";
    }
    return catalog;
}

static bool refuse_shape(const char *field, struct error *error)
{
    return fail(error, ERROR_INVALID, "field '%s' has too many axes or elements", field);
}

static bool add_classes(struct field *field, const Gpufeed__Field *given, struct error *error)
{
    field->classes = allocate(given->n_classes, sizeof *field->classes, error);
    for (; field->classes && field->class_count < given->n_classes; field->class_count++) {
        field->classes[field->class_count] = duplicate(given->classes[field->class_count], error);
        if (!field->classes[field->class_count]) {
            return false;
        }
    }
    return field->classes != NULL;
}

bool description_add_field(struct catalog *catalog, const Gpufeed__Field *given, uint64_t rows,
                           struct error *error)
{
    struct field *field = catalog_add_field(catalog, given->name, error);
    if (!field) {
        return false;
    }
    struct shape *shape = &field->encoding.shape;
    field->layout = LAYOUT_NONE;
    field->rows = rows;
    if (!dtype_from_name(given->dtype, &shape->dtype)) {
        return fail(error, ERROR_INVALID, "field '%s' has the type %s, which is not supported",
                    given->name, given->dtype);
    }
    shape->rank = (uint32_t)MIN(given->n_shape, SAMPLE_RANK_MAX);
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        shape->sizes[axis] = given->shape[axis];
    }
    return (given->n_shape <= SAMPLE_RANK_MAX || refuse_shape(given->name, error)) &&
           add_classes(field, given, error) && packed_set_role(catalog, given->role, error);
}

void description_of_field(const struct field *field, Gpufeed__Field *message)
{
    const struct shape *shape = &field->encoding.shape;
    gpufeed__field__init(message);
    message->name = field->name;
    message->dtype = (char *)dtypes[shape->dtype].name;
    message->n_shape = shape->rank;
    message->shape = (int64_t *)shape->sizes;
    message->n_classes = field->class_count;
    message->classes = field->classes;
    message->role = packed_role(field);
}

static bool check(const struct catalog *catalog, const Gpufeed__Publish *description,
                  struct error *error)
{
    if (strlen(description->name) > NAME_BYTES_MAX || strchr(description->name, '/')) {
        return fail(error, ERROR_INVALID, "a name has at most %d bytes and no '/'", NAME_BYTES_MAX);
    }
    if (description->n_groups > GROUPS_MAX) {
        return fail(error, ERROR_INVALID, "data is shared with at most %d groups", GROUPS_MAX);
    }
    bool has_samples = catalog->field_count && !catalog->fields[catalog->field_count - 1].is_hidden;
    for (size_t index = 0; has_samples && index < catalog->field_count; index++) {
        const struct field *field = &catalog->fields[index];
        uint64_t bytes = 0;
        has_samples = field->rows && field->rows <= SIZE_LIMIT;
        if (has_samples && field->layout != LAYOUT_PACKED &&
            !shape_bytes(&field->encoding.shape, field->rows, &bytes)) {
            return refuse_shape(field->name, error);
        }
    }
    return has_samples || fail(error, ERROR_INVALID, "there are no samples to publish");
}

struct dataset *description_publish(struct cache *cache, struct catalog *catalog,
                                    const Gpufeed__Publish *description,
                                    const struct identity *publisher, struct error *error)
{
    gid_t *groups = check(catalog, description, error)
                        ? allocate(description->n_groups, sizeof *groups, error)
                        : NULL;
    if (!groups) {
        catalog_destroy(catalog);
        return NULL;
    }
    struct dataset *dataset = dataset_create(cache, catalog, description->name, error);
    if (!dataset) {
        free(groups);
        return NULL;
    }
    for (size_t index = 0; index < description->n_groups; index++) {
        groups[index] = description->groups[index];
    }
    dataset->owner = publisher->user;
    dataset->publisher = publisher->process;
    dataset->groups = (struct group_list){groups, description->n_groups};
    return dataset;
}
