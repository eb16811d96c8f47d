#include "daemon/formats/folder.h"

#include "daemon/formats/images.h"
#include "daemon/formats/labels.h"
#include "daemon/formats/numpy/npy.h"
#include "daemon/formats/order.h"
#include "daemon/formats/pairs.h"
#include "daemon/formats/shards/shards.h"
#include "daemon/formats/stores.h"
#include "daemon/formats/walk.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

/* Lists the root's own files, of which there are `*unlabelled`, and then each folder's. */
static bool walk_all(struct walk *walk, size_t *unlabelled, struct error *error)
{
    struct catalog *catalog = walk->catalog;
    catalog_forget_classes(catalog);
    catalog->ignored = 0;
    if (!walk_root(walk, error)) {
        return false;
    }
    *unlabelled = catalog->file_count;
    walk->ignored_in_root = catalog->ignored;
    order_files(catalog, 0);
    order_classes(catalog);
    for (size_t label = 0; label < catalog->class_count; label++) {
        const size_t first = catalog->file_count;
        if (!walk_class(walk, catalog->classes[label], error)) {
            return false;
        }
        order_files(catalog, first);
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
                      "%s that lie beside the class folders have no label and are left out: "
                      "%zu, such as '%s'",
                      labels_name_samples(catalog), count, catalog_name(catalog, 0))) {
        return false;
    }
    catalog->ignored += count;
    catalog->file_count -= count;
    memmove(catalog->files, catalog->files + count, catalog->file_count * sizeof *catalog->files);
    return true;
}

/* Folders of shards are usually splits, which must not be mixed unasked. */
static bool check_one_folder(const struct catalog *catalog, struct error *error)
{
    const char *first = catalog_name(catalog, 0);
    const size_t length = (size_t)(basename(first) - first);
    for (size_t file = 1; file < catalog->file_count; file++) {
        const char *name = catalog_name(catalog, file);
        if (basename(name) != name + length || strncmp(name, first, length) != 0) {
            return fail(error, ERROR_DATA,
                        "its files lie in several folders, as '%s' and '%s' do; open one folder, "
                        "or give a pattern%s",
                        first, name,
                        catalog->folder_format->options & OPTION_STACK
                            ? ", or pass stack=True if each is one sample"
                            : "");
        }
    }
    return true;
}

static bool reject_empty(const struct walk *walk, struct error *error)
{
    error_set(error, ERROR_DATA, "the folder holds no images");
    if (*walk->other_format) {
        error_append(error, "; open one of its files instead, such as '%s'", walk->other_format);
    } else if (*walk->broken_link) {
        error_append(error, ", and the link '%s' leads nowhere", walk->broken_link);
    }
    return false;
}

static bool settle_sources(struct catalog *catalog, size_t unlabelled, struct error *error)
{
    const struct format *format = catalog->folder_format;
    const bool has_file_samples = format_has_file_samples(format, &catalog->options);
    const bool has_classes = has_file_samples && catalog->file_count > unlabelled;
    if (!has_classes) {
        /* Where no folder holds a sample, the folders are something else, such as annotations. */
        catalog->ignored += catalog->file_count == unlabelled ? catalog->class_count : 0;
        catalog_forget_classes(catalog);
    }
    if (has_classes ? !drop_unlabelled(catalog, unlabelled, error)
                    : !check_one_folder(catalog, error)) {
        return false;
    }
    catalog->source_count = catalog->file_count;
    /* A class folder that is empty changes the labels, and no file. */
    for (size_t index = 0; index < catalog->class_count; index++) {
        catalog->changes += XXH3_64bits(catalog->classes[index], strlen(catalog->classes[index]));
    }
    if (format->choose) {
        return format->choose(catalog, error);
    }
    if (!has_file_samples && !shards_choose(catalog, false, error)) {
        return false;
    }
    return format == &format_images || pairs_add_seconds(catalog, NULL, error);
}

/* The first of the root's folders that is a store, or NULL. */
static const char *find_store(const struct walk *walk)
{
    const struct catalog *catalog = walk->catalog;
    for (size_t index = 0; index < catalog->class_count; index++) {
        if (store_recognize(catalog, walk->root, catalog->classes[index])) {
            return catalog->classes[index];
        }
    }
    return NULL;
}

static bool list_stores(const struct walk *walk, const char *first, struct error *error)
{
    struct catalog *catalog = walk->catalog;
    if (walk->filler) {
        return fail(error, ERROR_DATA,
                    "it holds both stores such as '%s' and files such as '%s'; give a pattern",
                    first, walk->other_format);
    }
    catalog->folder_format = store_recognize(catalog, walk->root, first);
    catalog->ignored = walk->ignored_in_root;
    for (size_t index = 0; index < catalog->class_count; index++) {
        const char *name = catalog->classes[index];
        if (store_recognize(catalog, walk->root, name) != catalog->folder_format) {
            catalog->ignored++;
        } else if (!stores_add(catalog, name, error)) {
            return false;
        }
    }
    catalog_forget_classes(catalog);
    return shards_choose(catalog, false, error) && stores_list(catalog, error);
}

/* It may stand for a class on a disk that is not mounted, and then every later label shifts. */
static bool warn_of_broken_link(const struct walk *walk, struct error *error)
{
    return !*walk->broken_link ||
           catalog_warn(walk->catalog, error, "links that lead nowhere are ignored, such as '%s'",
                        walk->broken_link);
}

/* Images come first, since other files often lie among them. */
static bool list_samples(struct walk *walk, struct error *error)
{
    struct catalog *catalog = walk->catalog;
    size_t unlabelled = 0;
    catalog->folder_format = &format_images;
    if (!walk_all(walk, &unlabelled, error)) {
        return false;
    }
    if (catalog->file_count && walk->filler_count > catalog->file_count &&
        !catalog_warn(catalog, error,
                      "the folder is read for its %zu images, and not for its %zu files such as "
                      "'%s'; a pattern opens those",
                      catalog->file_count, walk->filler_count, walk->other_format)) {
        return false;
    }
    const char *store = catalog->file_count == unlabelled ? find_store(walk) : NULL;
    if (store && !catalog->file_count) {
        return warn_of_broken_link(walk, error) && list_stores(walk, store, error);
    }
    if (store && !catalog_warn(catalog, error,
                               "the folder is read for its %zu images, and not for stores such as "
                               "'%s'; a pattern opens those",
                               catalog->file_count, store)) {
        return false;
    }
    if (!catalog->file_count && walk->filler && !walk->has_several_fillers) {
        catalog->folder_format = walk->filler;
        if (!walk_all(walk, &unlabelled, error)) {
            return false;
        }
    }
    if (!catalog->file_count) {
        return reject_empty(walk, error);
    }
    return warn_of_broken_link(walk, error) && settle_sources(catalog, unlabelled, error);
}

static bool list_stacked(struct walk *walk, struct error *error)
{
    struct catalog *catalog = walk->catalog;
    size_t unlabelled = 0;
    catalog->folder_format = &format_npy;
    return walk_all(walk, &unlabelled, error) &&
           (catalog->file_count ||
            fail(error, ERROR_INVALID, "the folder holds no npy files, which stack=True is for")) &&
           warn_of_broken_link(walk, error) && settle_sources(catalog, unlabelled, error);
}

bool folder_list(struct catalog *catalog, struct error *error)
{
    struct walk walk;
    if (!walk_begin(&walk, catalog, error)) {
        return false;
    }
    catalog->folder_format = store_recognize(catalog, AT_FDCWD, catalog->root);
    const bool is_done = catalog->folder_format    ? store_list_root(&walk, error)
                         : catalog->options.stacks ? list_stacked(&walk, error)
                                                   : list_samples(&walk, error);
    walk_end(&walk);
    return is_done;
}
