/* Finds the files of a path or of a list, and opens none. */
#include "daemon/formats/format.h"

#include "base/memory.h"
#include "daemon/formats/folder.h"
#include "daemon/formats/images.h"
#include "daemon/formats/pairs.h"
#include "daemon/formats/resolve.h"
#include "daemon/formats/stores.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct catalog *begin_listing(const char *root, const struct scan_request *request,
                                     struct error *error)
{
    struct catalog *catalog = catalog_create(root, error);
    if (!catalog) {
        return NULL;
    }
    catalog->watch = request->watch;
    catalog->stamps_have_inodes = request->watch->stamps_have_inodes;
    if (request->options && !options_copy(&catalog->options, request->options, error)) {
        catalog_destroy(catalog);
        return NULL;
    }
    return catalog;
}

static struct catalog *end_listing(struct catalog *catalog, bool succeeded)
{
    if (!succeeded) {
        catalog_destroy(catalog);
        return NULL;
    }
    return catalog;
}

static bool copy_path(char copy[PATH_MAX], const char *path, struct error *error)
{
    return snprintf(copy, PATH_MAX, "%s", path) < PATH_MAX || guard_explain(ENAMETOOLONG, error);
}

/* ---- One path ---- */

static bool list_root(struct catalog *catalog, const char *path, struct error *error)
{
    struct stat status;
    if (!guard_stat(catalog_guard(catalog), AT_FDCWD, catalog->root, &status)) {
        return guard_explain(errno, error);
    }
    if (S_ISDIR(status.st_mode)) {
        return folder_list(catalog, error);
    }
    catalog->source_count = 1;
    return source_check_regular(&status, error) && catalog_add_file(catalog, "", &status, error) &&
           pairs_add_seconds(catalog, path, error);
}

static struct catalog *list_path(const struct scan_request *request, struct error *error)
{
    char path[PATH_MAX];
    char root[PATH_MAX];
    struct guard *guard = request->watch->guard;
    struct catalog *catalog = NULL;
    if (copy_path(path, request->paths[0], error)) {
        pair_find_first(guard, path);
        if (guard_look(guard, path, error) &&
            (realpath(path, root) || guard_explain(errno, error))) {
            catalog = begin_listing(root, request, error);
        }
    }
    return end_listing(catalog, (catalog && list_root(catalog, path, error)) ||
                                    fail_within(error, "%s", request->paths[0]));
}

/* ---- A list ---- */

static bool check_listed_file(const struct format *store, const struct stat *status,
                              struct error *error)
{
    if (store) {
        return fail(error, ERROR_DATA, "it is %s, but the list begins with a file",
                    store->description);
    }
    if (S_ISDIR(status->st_mode)) {
        return fail(error, ERROR_DATA,
                    "it is a folder, and a list or a pattern takes files; for a class in each "
                    "folder, open the one above them");
    }
    return source_check_regular(status, error);
}

/* The first of the list settles whether it is one of files or of stores. */
static bool add_entry(struct catalog *catalog, const char *path, const struct stat *status,
                      struct error *error)
{
    const struct format *store =
        S_ISDIR(status->st_mode) ? store_recognize(catalog, AT_FDCWD, path) : NULL;
    if (!catalog->file_count) {
        catalog->folder_format = store;
    }
    if (!catalog->folder_format) {
        return check_listed_file(store, status, error) &&
               catalog_add_file(catalog, path, status, error);
    }
    return store == catalog->folder_format
               ? stores_add(catalog, path, error)
               : fail(error, ERROR_DATA, "it is not %s, as the first of the list is",
                      catalog->folder_format->description);
}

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
    return add_entry(catalog, absolute, &status, error);
}

struct listing {
    const struct scan_request *request;
    struct last_folder last;
    char **sorted; /* the request's paths, once one has been the second of a pair */
};

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A pattern gives both files of a pair, and they count once. */
static bool add_second(struct catalog *catalog, struct listing *listing, const char *given,
                       struct error *error)
{
    const size_t count = listing->request->count;
    if (!listing->sorted) {
        listing->sorted = allocate(count, sizeof(char *), error);
        if (!listing->sorted) {
            return false;
        }
        memcpy((void *)listing->sorted, listing->request->paths, count * sizeof(char *));
        qsort((void *)listing->sorted, count, sizeof(char *), compare_paths);
    }
    char path[PATH_MAX];
    if (!copy_path(path, given, error)) {
        return false;
    }
    pair_find_first(catalog_guard(catalog), path);
    bool is_counted = strcmp(path, given) != 0 && bsearch(&(char *){path}, listing->sorted, count,
                                                          sizeof(char *), compare_paths);
    return is_counted || add_listed(catalog, &listing->last, path, error);
}

static bool list_files(struct catalog *catalog, const struct scan_request *request,
                       struct error *error)
{
    struct listing listing = {.request = request};
    bool is_sound = request->count || fail(error, ERROR_INVALID, "the list of files is empty");
    for (size_t index = 0; is_sound && index < request->count; index++) {
        const char *path = request->paths[index];
        is_sound = (pair_is_second(path) ? add_second(catalog, &listing, path, error)
                                         : add_listed(catalog, &listing.last, path, error)) ||
                   fail_within(error, "%s", path);
    }
    free((void *)listing.sorted);
    catalog->source_count = catalog->file_count;
    if (is_sound && catalog->folder_format) {
        return stores_list(catalog, error);
    }
    return is_sound && (format_claims(&format_images, request->paths[0]) ||
                        pairs_add_seconds(catalog, NULL, error));
}

struct catalog *format_list(const struct scan_request *request, struct error *error)
{
    if (!request->is_list) {
        return list_path(request, error);
    }
    struct catalog *catalog = begin_listing("", request, error);
    return end_listing(catalog, catalog && list_files(catalog, request, error));
}
