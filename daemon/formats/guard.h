/*
 * A guard confines one scan to what a user may have: the configured datasets that admit them, and
 * what they could read themselves beneath the roots. It judges what has been opened, never a path,
 * so links, ".." and renaming gain nothing. Every function takes a NULL guard as no limit.
 */
#pragma once

#include "base/error.h"
#include "daemon/core/identity.h"

#include <limits.h>
#include <sys/stat.h>

/* A configured dataset, whose word on its files is the last. */
struct precinct {
    const char *path;
    bool admits;
    bool only_restricts; /* what it admits must be readable beneath a root as well */
};

/* Paths are canonical. Begin with `folder` at -1, and end with guard_finalize. */
struct guard {
    const struct identity *identity;
    char *const *roots;
    size_t root_count;
    const struct precinct *precincts;
    size_t precinct_count;

    /* The last folder that was walked to, since most files share theirs. */
    int folder;
    char folder_path[PATH_MAX];
    bool is_folder_reachable; /* by the user */
};

void guard_finalize(struct guard *guard);

/* For a file or folder that is open. Errors leave it to the caller to name it. */
MUST_CHECK bool guard_admit(struct guard *guard, int descriptor, struct error *error);

/* As fstatat, following links and setting errno. What the guard refuses gives EXDEV. */
MUST_CHECK bool guard_stat(struct guard *guard, int parent, const char *name, struct stat *status);

/* The same for an absolute path, which is said to be missing only where the user could tell. */
MUST_CHECK bool guard_look(struct guard *guard, const char *path, struct error *error);

/* Words the errno of a failed guard_stat, or of any opening. Returns false. */
bool guard_explain(int number, struct error *error);
