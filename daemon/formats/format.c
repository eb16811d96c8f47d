#include "daemon/formats/format.h"

#include "base/memory.h"
#include "daemon/formats/images.h"
#include "daemon/formats/table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A line here stands for the `format_NAME` that NAME.c defines. The first to recognize wins. */
#define FORMATS(X) \
    X(npy)         \
    X(npz)         \
    X(idx)         \
    X(images)

#define X(name) extern const struct format format_##name;
FORMATS(X)
#undef X

#define X(name) &format_##name,
static const struct format *const formats[] = {FORMATS(X)};
#undef X

/* What a download that went wrong leaves under a dataset's name. */
static const struct {
    const char *magic;
    const char *explanation;
} mishaps[] = {
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the data with 'git lfs pull'"},
    {"<!DOCTYPE html", "it is a web page; download the data again"},
    {"<!doctype html", "it is a web page; download the data again"},
    {"<html", "it is a web page; download the data again"},
    {"\x1f\x8b", "it is gzipped twice; gunzip it once"},
};

static bool ends_with(const char *name, size_t length, const char *ending)
{
    size_t size = strlen(ending);
    return length >= size && !strncasecmp(name + length - size, ending, size);
}

static bool has_ending(const struct format *format, const char *name, size_t length)
{
    for (const char *const *ending = format->endings; *ending; ending++) {
        if (ends_with(name, length, *ending)) {
            return true;
        }
    }
    return false;
}

bool format_claims(const struct format *format, const char *name)
{
    return has_ending(format, name, strlen(name));
}

const struct format *format_suggested(const char *name)
{
    size_t length = strlen(name);
    if (ends_with(name, length, ".gz")) {
        length -= strlen(".gz");
    }
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        if (has_ending(formats[index], name, length)) {
            return formats[index];
        }
    }
    return NULL;
}

static const struct format *recognize(const struct source *source)
{
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        if (formats[index]->recognizes(source)) {
            return formats[index];
        }
    }
    return NULL;
}

static void explain_unrecognized(const struct source *source, const struct format *suggested,
                                 struct error *error)
{
    if (!source->head_size) {
        error_set(error, ERROR_DATA, "it is %s",
                  source->stream.packing ? "a gzip file that is empty or cut off" : "empty");
        return;
    }
    for (size_t index = 0; index < COUNT_OF(mishaps); index++) {
        if (source_begins(source, mishaps[index].magic)) {
            error_set(error, ERROR_DATA, "%s", mishaps[index].explanation);
            return;
        }
    }
    if (suggested) {
        error_set(error, ERROR_DATA, "it is named like %s but does not begin like one",
                  suggested->description);
        return;
    }
    error_set(error, ERROR_DATA, "it is in none of the formats that gpufeed reads:");
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        error_append(error, "%s %s", index ? "," : "", formats[index]->name);
    }
}

static bool scan_source(struct catalog *catalog, struct source *source, const char *path,
                        struct error *error)
{
    const struct format *format = recognize(source);
    const struct format *suggested = format_suggested(path);
    if (!format) {
        explain_unrecognized(source, suggested, error);
        return false;
    }
    /* One array format does as well as another, but who expects rows has no use for a picture. */
    if (format == &format_images && suggested && suggested != format) {
        return fail(error, ERROR_DATA, "it is named like %s but is %s", suggested->description,
                    format->description);
    }
    if (source->stream.packing && !format->may_be_gzipped) {
        return fail(error, ERROR_DATA, "it is %s that was gzipped; gunzip it first",
                    format->description);
    }
    catalog->format = format->name;
    catalog->fingerprint = source_fingerprint(source);
    return catalog_add_file(catalog, "", &source->status, error) &&
           format->scan(catalog, source, error);
}

/* `path` is the root as the user wrote it: a link's name may say more than its target's. */
static bool scan_root(struct catalog *catalog, const char *path, struct error *error)
{
    struct stat status;
    struct guard *guard = catalog_guard(catalog);
    if (!guard_stat(guard, AT_FDCWD, catalog->root, &status)) {
        return guard_explain(errno, error);
    }
    if (S_ISDIR(status.st_mode)) {
        return images_scan_folder(catalog, error);
    }
    struct source source;
    if (!source_check_regular(&status, error) ||
        !source_open(&source, catalog->root, guard, error)) {
        return false;
    }
    bool is_done = scan_source(catalog, &source, path, error);
    source_close(&source);
    return is_done;
}

static struct catalog *begin_scan(const char *root, struct scan_watch *watch, struct error *error)
{
    struct catalog *catalog = catalog_create(root, error);
    if (catalog) {
        catalog->watch = watch;
        catalog->stamps_have_inodes = watch && watch->stamps_have_inodes;
    }
    return catalog;
}

static struct catalog *end_scan(struct catalog *catalog, bool succeeded)
{
    if (!succeeded) {
        catalog_destroy(catalog);
        return NULL;
    }
    catalog->watch = NULL;
    return catalog;
}

struct catalog *format_scan(const char *path, struct scan_watch *watch, struct error *error)
{
    char root[PATH_MAX];
    struct catalog *catalog = NULL;
    if (guard_look(watch ? watch->guard : NULL, path, error) &&
        (realpath(path, root) || guard_explain(errno, error))) {
        catalog = begin_scan(root, watch, error);
    }
    bool succeeded = (catalog && scan_root(catalog, path, error)) || fail_within(error, "%s", path);
    return end_scan(catalog, succeeded);
}

struct catalog *format_scan_list(char *const *paths, size_t count, struct scan_watch *watch,
                                 struct error *error)
{
    struct catalog *catalog = begin_scan("", watch, error);
    return end_scan(catalog, catalog && images_scan_list(catalog, paths, count, error));
}
