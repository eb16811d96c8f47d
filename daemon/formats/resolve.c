#include "daemon/formats/resolve.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool resolve_folder(struct last_folder *last, const char *path, char canonical[PATH_MAX])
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
    /* A store's path may end in a slash, and then it is all folder. */
    return snprintf(canonical, PATH_MAX, "%s%s%s", parent, *name || !*parent ? "/" : "", name) <
           PATH_MAX;
}
