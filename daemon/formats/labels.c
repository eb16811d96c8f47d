#include "daemon/formats/labels.h"

#include "base/memory.h"
#include "daemon/formats/images.h"
#include "daemon/formats/order.h"

#include <string.h>

const char *labels_name_samples(const struct catalog *catalog)
{
    if (catalog->options.stacks) {
        return "npy files";
    }
    return catalog->folder_format == &format_images ? "images" : "volumes";
}

static bool is_in_class(const char *path, const char *class)
{
    size_t length = strlen(class);
    return !strncmp(path, class, length) && path[length] == '/';
}

/* A folder's label is its place among the classes that the user gave, or else among the folders. */
static bool find_label(const struct catalog *catalog, size_t folder, int64_t *label,
                       struct error *error)
{
    const struct options *options = &catalog->options;
    size_t place = 0;
    while (place < options->class_count &&
           strcmp(options->classes[place], catalog->classes[folder]) != 0) {
        place++;
    }
    *label = (int64_t)(options->classes ? place : folder);
    return !options->classes || place < options->class_count ||
           fail(error, ERROR_INVALID, "the class folder '%s' is not among `classes`",
                catalog->classes[folder]);
}

/* The files are in the order of their classes. */
static bool fill_labels(const struct catalog *catalog, int64_t *labels, struct error *error)
{
    size_t file = 0;
    for (size_t folder = 0; folder < catalog->class_count; folder++) {
        const char *class = catalog->classes[folder];
        const size_t first = file;
        int64_t label = 0;
        if (!find_label(catalog, folder, &label, error)) {
            return false;
        }
        while (file < catalog->source_count && is_in_class(catalog_name(catalog, file), class)) {
            labels[file++] = label;
        }
        if (file == first && !catalog->options.classes) {
            return fail(error, ERROR_DATA,
                        "the class folder '%s' holds no %s; add some or remove it", class,
                        labels_name_samples(catalog));
        }
    }
    return true;
}

static bool take_given_classes(struct catalog *catalog, struct error *error)
{
    catalog_forget_classes(catalog);
    for (size_t index = 0; index < catalog->options.class_count; index++) {
        if (!catalog_add_class(catalog, catalog->options.classes[index], error)) {
            return false;
        }
    }
    return true;
}

bool labels_add(struct catalog *catalog, struct error *error)
{
    if (!catalog->class_count) {
        return options_check(&catalog->options, ~(unsigned)OPTION_CLASSES,
                             "files that are not in class folders", error);
    }
    struct field *field = catalog_add_field(catalog, "label", error);
    int64_t *labels = field ? allocate(catalog->source_count, sizeof *labels, error) : NULL;
    if (!labels) {
        return false;
    }
    field->rows = catalog->source_count;
    field->layout = LAYOUT_VALUES;
    field->encoding.shape = (struct shape){.dtype = DTYPE_INT64};
    field->values = labels;
    return fill_labels(catalog, labels, error) &&
           (catalog->options.classes ? take_given_classes(catalog, error)
                                     : order_check_numbers(catalog, error));
}
