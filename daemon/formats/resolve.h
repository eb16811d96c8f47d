/* Any spelling of a file's folder gives one path, so that the file is cached once. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The last folder that was resolved, since neighbours in a list mostly share theirs. Zero it. */
struct last_folder {
    char given[PATH_MAX];
    char resolved[PATH_MAX];
};

/* A link keeps its name, which tells its kind. False sets errno. */
bool resolve_folder(struct last_folder *last, const char *path, char canonical[PATH_MAX]);
