/* Finds the files of a catalog's `folder_format`, by name alone and in no order. Follows links. */
#pragma once

#include "daemon/formats/catalog.h"

#include <limits.h>

enum {
    FOLDER_DEPTH_MAX = 32,
    /* Without any loop, links can reach the same folders by billions of paths. */
    FOLDERS_MAX = 10 * 1000 * 1000,
};

struct walk {
    struct catalog *catalog;

    /* Things passed over that the user may need to hear of. A path is the first by name, or "". */
    char other_format[PATH_MAX];
    char broken_link[PATH_MAX];
    const struct format *filler; /* one of the other formats, whose files make a dataset together */
    bool has_several_fillers;
    size_t filler_count; /* of such files */
    uint64_t ignored_in_root;

    /* The root, and the folders from there down to the one being read. */
    int root;
    struct stat trail[FOLDER_DEPTH_MAX + 1];
    size_t depth;
    size_t folder_count;
    char path[PATH_MAX]; /* of the entry in hand, from the root */
};

/* Errors leave it to the caller to name the root. */
MUST_CHECK bool walk_begin(struct walk *walk, struct catalog *catalog, struct error *error);
void walk_end(struct walk *walk);

/* Adds the files that lie in the root itself, and its folders as classes. Of a store, all files. */
MUST_CHECK bool walk_root(struct walk *walk, struct error *error);

/* Adds the files at any depth beneath one of the root's folders, or one of a list. */
MUST_CHECK bool walk_class(struct walk *walk, const char *name, struct error *error);
