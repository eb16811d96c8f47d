#include "daemon/formats/pairs.h"

#include "base/memory.h"
#include "daemon/formats/resolve.h"
#include "daemon/formats/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *first;
    const char *second;
} pairs[] = {
    {".hdr", ".img"},       {".HDR", ".IMG"},    {".hdr", ".img.gz"},
    {".hdr.gz", ".img.gz"}, {".hdr.gz", ".img"}, {".bin", ".idx"},
};

/* Writes the path with another ending, and says whether there is such a file. */
static bool find_twin(struct guard *guard, const char *path, const char *ending, const char *other,
                      char twin[PATH_MAX], struct stat *status)
{
    if (!name_ends_with(path, ending)) {
        return false;
    }
    int stem = (int)(strlen(path) - strlen(ending));
    return snprintf(twin, PATH_MAX, "%.*s%s", stem, path, other) < PATH_MAX &&
           guard_stat(guard, AT_FDCWD, twin, status) && S_ISREG(status->st_mode);
}

void pair_find_first(struct guard *guard, char path[PATH_MAX])
{
    char twin[PATH_MAX];
    struct stat status;
    bool is_found = false;
    for (size_t index = 0; !is_found && index < COUNT_OF(pairs); index++) {
        is_found = find_twin(guard, path, pairs[index].second, pairs[index].first, twin, &status);
    }
    /* Megatron names its data by the stem. */
    if (!is_found && !strchr(basename(path), '.') && !guard_stat(guard, AT_FDCWD, path, &status)) {
        is_found = find_twin(guard, path, "", ".idx", twin, &status) &&
                   find_twin(guard, path, "", ".bin", twin, &status);
    }
    if (is_found) {
        memcpy(path, twin, strlen(twin) + 1);
    }
}

bool pair_matches(const char *first, const char *second)
{
    for (size_t index = 0; index < COUNT_OF(pairs); index++) {
        if (!name_ends_with(first, pairs[index].first)) {
            continue;
        }
        const size_t stem = strlen(first) - strlen(pairs[index].first);
        if (!strncmp(first, second, stem) && !strcmp(second + stem, pairs[index].second)) {
            return true;
        }
    }
    return false;
}

char *pair_resolve(const char *path)
{
    char first[PATH_MAX];
    snprintf(first, sizeof first, "%s", path);
    pair_find_first(NULL, first);
    return realpath(strlen(path) < PATH_MAX ? first : path, NULL);
}

bool pair_is_second(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(pairs); index++) {
        if (name_ends_with(name, pairs[index].second)) {
            return true;
        }
    }
    return false;
}

static bool add_second(struct catalog *catalog, struct last_folder *last, const char *path,
                       struct error *error)
{
    char twin[PATH_MAX];
    char canonical[PATH_MAX];
    struct stat status;
    for (size_t index = 0; index < COUNT_OF(pairs); index++) {
        if (find_twin(catalog_guard(catalog), path, pairs[index].first, pairs[index].second, twin,
                      &status)) {
            return (resolve_folder(last, twin, canonical) || guard_explain(errno, error)) &&
                   catalog_add_file(catalog, canonical, &status, error);
        }
    }
    return true;
}

bool pairs_add_seconds(struct catalog *catalog, const char *path, struct error *error)
{
    struct last_folder last = {0};
    for (size_t source = 0; source < catalog->source_count; source++) {
        const size_t before = catalog->file_count;
        char *own = path ? duplicate(path, error) : catalog_path(catalog, source, error);
        bool is_sound = own && add_second(catalog, &last, own, error);
        bool is_paired = catalog->file_count > before;
        if (is_sound && source && is_paired != catalog->has_pairs) {
            is_sound = fail(error, ERROR_DATA,
                            "%s: it has %s .img or .idx file beside it, unlike the first file", own,
                            is_paired ? "an" : "no");
        }
        free(own);
        catalog->has_pairs = is_paired;
        if (!is_sound) {
            return false;
        }
    }
    return true;
}
