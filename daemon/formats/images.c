#include "daemon/formats/images.h"

#include "base/memory.h"
#include "daemon/formats/order.h"
#include "daemon/formats/walk.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes each of the catalog's files a sample. */
static bool add_image_field(struct catalog *catalog, struct error *error)
{
    struct field *field = catalog_add_field(catalog, "image", error);
    if (!field) {
        return false;
    }
    catalog->format = format_images.name;
    field->rows = catalog->file_count;
    field->layout = LAYOUT_FILES;
    field->encoding.shape = (struct shape){DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, 3}};
    encoding_add(&field->encoding, codec_image);
    return true;
}

static bool is_in_class(const char *path, const char *class)
{
    size_t length = strlen(class);
    return !strncmp(path, class, length) && path[length] == '/';
}

/* The files are in the order of their classes. */
static bool add_label_field(struct catalog *catalog, struct error *error)
{
    struct field *field = catalog_add_field(catalog, "label", error);
    int64_t *labels = field ? allocate(catalog->file_count, sizeof *labels, error) : NULL;
    if (!labels) {
        return false;
    }
    field->rows = catalog->file_count;
    field->layout = LAYOUT_VALUES;
    field->encoding.shape = (struct shape){.dtype = DTYPE_INT64};
    field->values = labels;

    size_t file = 0;
    for (size_t label = 0; label < catalog->class_count; label++) {
        const char *class = catalog->classes[label];
        const size_t first = file;
        while (file < catalog->file_count && is_in_class(catalog_name(catalog, file), class)) {
            labels[file++] = (int64_t)label;
        }
        if (file == first) {
            return fail(error, ERROR_DATA,
                        "the class folder '%s' holds no images; add some or remove it", class);
        }
    }
    return true;
}

/* The first `count` files lie beside the class folders. torchvision leaves them out too. */
static bool drop_unlabelled(struct catalog *catalog, size_t count, struct error *error)
{
    if (count == 0) {
        return true;
    }
    if (!catalog_warn(catalog, error,
                      "images that lie beside the class folders have no label and are left out: "
                      "%zu, such as '%s'",
                      count, catalog_name(catalog, 0))) {
        return false;
    }
    catalog->ignored += count;
    catalog->file_count -= count;
    memmove(catalog->files, catalog->files + count, catalog->file_count * sizeof *catalog->files);
    return true;
}

/* Where no folder holds an image, the folders are something else, such as annotations. */
static void drop_classes(struct catalog *catalog)
{
    catalog->ignored += catalog->class_count;
    while (catalog->class_count > 0) {
        free(catalog->classes[--catalog->class_count]);
    }
}

static bool reject_imageless(const struct walk *walk, struct error *error)
{
    error_set(error, ERROR_DATA, "the folder holds no images");
    if (*walk->other_format) {
        error_append(error, "; open one of its files instead, such as '%s'", walk->other_format);
    } else if (*walk->broken_link) {
        error_append(error, ", and the link '%s' leads nowhere", walk->broken_link);
    }
    return false;
}

static bool scan_walk(struct catalog *catalog, struct walk *walk, struct error *error)
{
    if (!walk_root(walk, error)) {
        return false;
    }
    const size_t unlabelled = catalog->file_count;
    order_files(catalog, 0);
    order_classes(catalog);
    for (size_t label = 0; label < catalog->class_count; label++) {
        const size_t first = catalog->file_count;
        if (!walk_class(walk, catalog->classes[label], error)) {
            return false;
        }
        order_files(catalog, first);
    }

    if (catalog->file_count == 0) {
        return reject_imageless(walk, error);
    }
    /* It may stand for a class on a disk that is not mounted, and then every later label shifts. */
    if (*walk->broken_link &&
        !catalog_warn(catalog, error, "links that lead nowhere are ignored, such as '%s'",
                      walk->broken_link)) {
        return false;
    }
    if (catalog->file_count == unlabelled) {
        drop_classes(catalog);
        return add_image_field(catalog, error);
    }
    return drop_unlabelled(catalog, unlabelled, error) && order_check_numbers(catalog, error) &&
           add_image_field(catalog, error) && add_label_field(catalog, error);
}

bool images_scan_folder(struct catalog *catalog, struct error *error)
{
    struct walk walk;
    if (!walk_begin(&walk, catalog, error)) {
        return false;
    }
    bool is_done = scan_walk(catalog, &walk, error);
    walk_end(&walk);
    return is_done;
}

/* The last folder that was resolved, since neighbours in a list mostly share theirs. */
struct last_folder {
    char given[PATH_MAX];
    char resolved[PATH_MAX];
};

/* Any spelling of the folder gives one path, so that the list is cached once. A link keeps its
 * name. */
static bool resolve_folder(struct last_folder *last, const char *path, char canonical[PATH_MAX])
{
    const char *name = basename(path);
    char folder[PATH_MAX];
    errno = ENAMETOOLONG;
    if (snprintf(folder, PATH_MAX, "%.*s.", (int)(name - path), path) >= PATH_MAX) {
        return false;
    }
    if (strcmp(folder, last->given) != 0) {
        if (!realpath(folder, last->resolved)) {
            return false;
        }
        memcpy(last->given, folder, strlen(folder) + 1);
    }
    errno = ENAMETOOLONG;
    const char *parent = last->resolved[1] ? last->resolved : "";
    return snprintf(canonical, PATH_MAX, "%s/%s", parent, name) < PATH_MAX;
}

/* The user chose the file, so it needs no image's ending. */
static bool add_listed(struct catalog *catalog, struct last_folder *last, const char *path,
                       struct error *error)
{
    char absolute[PATH_MAX];
    struct stat status;
    struct guard *guard = catalog_guard(catalog);
    if (!resolve_folder(last, path, absolute) || !guard_stat(guard, AT_FDCWD, absolute, &status)) {
        int cause = errno;
        return guard_look(guard, path, error) && guard_explain(cause, error);
    }
    const struct format *format = format_suggested(path);
    if (format && format != &format_images) {
        return fail(error, ERROR_DATA, "a list may hold only images; open %s by itself",
                    format->description);
    }
    return source_check_regular(&status, error) &&
           catalog_add_file(catalog, absolute, &status, error);
}

bool images_scan_list(struct catalog *catalog, char *const *paths, size_t count,
                      struct error *error)
{
    if (count == 0) {
        return fail(error, ERROR_INVALID, "the list of files is empty");
    }
    struct last_folder last = {"", ""};
    for (size_t index = 0; index < count; index++) {
        if (!add_listed(catalog, &last, paths[index], error)) {
            return fail_within(error, "%s", paths[index]);
        }
    }
    return add_image_field(catalog, error);
}

static bool recognizes(const struct source *source)
{
    const uint8_t *head = source->head;
    bool is_jpeg = source_begins(source, "\xff\xd8\xff");
    bool is_png = source_begins(source, "\x89PNG");
    bool is_webp = source_begins(source, "RIFF") && !memcmp(head + 8, "WEBP", 4);
    bool is_tiff = !memcmp(head, "II*\0", 4) || !memcmp(head, "MM\0*", 4);
    /* Text may begin with "BM" too, but not go on with a header's size in 32 bits. */
    bool is_bmp = source_begins(source, "BM") && head[14] && !memcmp(head + 15, "\0\0\0", 3);
    bool is_netpbm = head[0] == 'P' && head[1] >= '1' && head[1] <= '6' && isspace(head[2]);
    return is_jpeg || is_png || is_webp || is_tiff || is_bmp || is_netpbm;
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    (void)source;
    return add_image_field(catalog, error);
}

const struct format format_images = {
    .name = "images",
    .description = "an image",
    /* All of torchvision's, decodable or not: an error on reading beats a sample lost unseen. */
    .endings = (const char *const[]){".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp",
                                     ".tif", ".tiff", ".ppm", ".pgm", NULL},
    .recognizes = recognizes,
    .scan = scan,
};
