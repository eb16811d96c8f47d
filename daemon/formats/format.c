/* Describes what listing.c has found. */
#include "daemon/formats/format.h"

#include "base/memory.h"
#include "daemon/codecs/varying.h"
#include "daemon/formats/images.h"
#include "daemon/formats/labels.h"
#include "daemon/formats/rows.h"
#include "daemon/formats/sources.h"

#include <stdlib.h>

/* ---- Finding the fields ---- */

static bool has_chosen_split(const struct catalog *catalog)
{
    const struct format *format = catalog->folder_format;
    return *catalog->root && format && (!format->markers || catalog->store_ends);
}

static bool settle_format(struct catalog *catalog, const struct format *format, struct error *error)
{
    catalog->format = format->name;
    unsigned taken = format->options | OPTIONS_OF_WINDOWS;
    const char *what = format->description;
    if (catalog->options.stacks && taken & OPTION_STACK) {
        taken = (taken | OPTION_CLASSES) & ~(unsigned)OPTION_SPLIT;
        what = "files that are each one sample";
    }
    return options_check(&catalog->options, taken, what, error) &&
           (has_chosen_split(catalog) || !catalog->options.split ||
            fail(error, ERROR_INVALID,
                 "split= chooses among the files of a folder; open the folder, or leave it out"));
}

static const struct format *scan_file(struct catalog *catalog, const char *name,
                                      struct error *error)
{
    struct source source;
    if (!source_open(&source, catalog, 0, error)) {
        return NULL;
    }
    const struct format *format = format_recognize(&source, name, error);
    source.is_lone = true;
    catalog->watch->bytes = source.size;
    catalog->watch->sources = 1;
    catalog->fingerprint = source_fingerprint(&source);
    bool is_scanned =
        format && settle_format(catalog, format, error) && format->scan(catalog, &source, error);
    source_close(&source);
    return is_scanned ? format : NULL;
}

/* A list that begins with nothing known is of images, since the user chose the files. */
static const struct format *find_common_format(struct catalog *catalog, struct error *error)
{
    const char *name = catalog_name(catalog, 0);
    const struct format *suggested =
        catalog->folder_format ? catalog->folder_format : format_suggested(name);
    if (suggested == &format_images || (catalog->folder_format && suggested->markers)) {
        return suggested;
    }
    const struct format *format = NULL;
    struct source source;
    if (source_open(&source, catalog, 0, error)) {
        format = format_recognize(&source, name, error);
        source_close(&source);
    }
    if (!format && !suggested && error->code == ERROR_DATA) {
        return &format_images;
    }
    if (!format) {
        catalog_blame(catalog, 0, error);
    }
    return format;
}

static const struct format *scan_files(struct catalog *catalog, struct error *error)
{
    const struct format *format = find_common_format(catalog, error);
    if (!format || !settle_format(catalog, format, error)) {
        return NULL;
    }
    if (format == &format_images) {
        return images_add_field(catalog, error) ? format : NULL;
    }
    const struct store root = {.end = catalog->file_count};
    const bool is_scanned = format->markers && !catalog->store_ends
                                ? format->scan_store(catalog, catalog, root, error)
                                : sources_scan(catalog, format, error);
    return is_scanned ? format : NULL;
}

/* ---- What all formats have in common ---- */

static bool name_by_files(struct catalog *catalog, struct error *error)
{
    for (size_t file = 0; file < catalog->source_count; file++) {
        char *path = catalog_path(catalog, file, error);
        bool is_named = path && catalog_add_key(catalog, path, error);
        free(path);
        if (!is_named) {
            return false;
        }
    }
    return true;
}

static bool add_lengths(struct catalog *catalog, size_t padded, const char *name,
                        struct error *error)
{
    if (catalog_find_field(catalog, name)) {
        return catalog_warn(catalog, error,
                            "'%s' is the files' own, and may not be the lengths "
                            "that '%s' has before padding",
                            name, catalog->fields[padded].name);
    }
    const uint64_t rows = catalog->fields[padded].rows;
    struct field *field = catalog_add_field(catalog, name, error);
    int64_t *lengths = field ? allocate(rows, sizeof *lengths, error) : NULL;
    if (!lengths) {
        return false;
    }
    for (uint64_t row = 0; row < rows; row++) {
        lengths[row] = (int64_t)row_length(&catalog->fields[padded], row);
    }
    field->rows = rows;
    field->layout = LAYOUT_VALUES;
    field->encoding.shape.dtype = DTYPE_INT64;
    field->values = lengths;
    return true;
}

/* By the parts whose shapes are known, as a gzipped volume's is. */
static double estimate_expansion(const struct catalog *catalog, const struct field *field)
{
    double known = 0;
    for (size_t index = 0; index < field->part_count; index++) {
        struct shape shape = field->parts[index].encoding.shape;
        uint64_t bytes = 0;
        shape.dtype = field->encoding.shape.dtype;
        known += shape_bytes(&shape, field->parts[index].rows, &bytes) ? (double)bytes : 0;
    }
    return MAX(known / (double)MAX(rows_stored_bytes(catalog, field), 1), 1);
}

static bool settle_varying(struct catalog *catalog, size_t index, struct error *error)
{
    struct field *field = &catalog->fields[index];
    if (field_is_images(field)) {
        return images_settle(catalog, field, error);
    }
    field->expansion = estimate_expansion(catalog, field);
    if (!shape_is_padded(&field->encoding.shape)) {
        return true;
    }
    char *name = format_text(error, "%s" LENGTH_SUFFIX, field->name);
    bool is_added = name && add_lengths(catalog, index, name, error);
    free(name);
    return is_added;
}

static bool finish(struct catalog *catalog, const struct format *format, struct error *error)
{
    const bool has_file_samples = format_has_file_samples(format, &catalog->options);
    if ((format->finish && !format->finish(catalog, error)) ||
        (has_file_samples && format != &format_images && !name_by_files(catalog, error)) ||
        (has_file_samples && !labels_add(catalog, error))) {
        return false;
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        const struct field *field = &catalog->fields[index];
        if (!field->problem && shape_varies(&field->encoding.shape) &&
            !settle_varying(catalog, index, error)) {
            return false;
        }
    }
    return catalog->field_count || fail(error, ERROR_DATA, "it holds no samples");
}

bool format_describe(struct catalog *catalog, const struct scan_request *request,
                     struct error *error)
{
    /* By the path as the user wrote it: a link's name may say more than its target's. */
    const bool is_file = !request->is_list && !catalog->folder_format;
    const struct format *format =
        is_file ? scan_file(catalog, request->paths[0], error) : scan_files(catalog, error);
    bool is_described = format && finish(catalog, format, error);
    if (!is_described && !request->is_list) {
        error_prefix(error, "%s", request->paths[0]);
    }
    catalog->watch = NULL;
    return is_described;
}

struct catalog *format_scan(const struct scan_request *request, struct error *error)
{
    struct catalog *catalog = format_list(request, error);
    if (catalog && !format_describe(catalog, request, error)) {
        catalog_destroy(catalog);
        return NULL;
    }
    return catalog;
}
