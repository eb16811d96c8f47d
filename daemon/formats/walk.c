#include "daemon/formats/walk.h"

#include "base/memory.h"
#include "daemon/formats/images.h"
#include "daemon/formats/pairs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Folders that systems and tools leave among the user's. Some hold thumbnails. */
static const char *const litter[] = {
    "__MACOSX", "__pycache__", "lost+found", "@eaDir", "$RECYCLE.BIN", "System Volume Information",
};

static bool read_folder(struct walk *walk, int parent, const char *name, struct error *error);

static bool is_in_store(const struct walk *walk)
{
    return walk->catalog->folder_format->markers != NULL;
}

static bool is_wanted(const struct walk *walk, const char *name)
{
    const struct format *format = walk->catalog->folder_format;
    if (format == &format_images) {
        return format_claims(format, name);
    }
    return is_in_store(walk) || (format_suggested(name) == format && !pair_is_second(name));
}

static bool is_litter(const struct walk *walk, const char *name)
{
    /* A store's own hidden files are those that mark it, and their like. */
    if (is_in_store(walk) && !strncmp(name, ".z", 2)) {
        return false;
    }
    for (size_t index = 0; index < COUNT_OF(litter); index++) {
        if (!strcmp(name, litter[index])) {
            return true;
        }
    }
    return name[0] == '.';
}

/* For `return blame(...)`: puts the entry in hand before the message. */
static bool blame(const struct walk *walk, struct error *error)
{
    if (*walk->path) {
        error_prefix(error, "'%s'", walk->path);
    }
    return false;
}

static bool blame_system(const struct walk *walk, struct error *error)
{
    guard_explain(errno, error);
    return blame(walk, error);
}

/* Keeps the least path, so that messages do not depend on the order of a directory. */
static void remember(const struct walk *walk, char example[PATH_MAX])
{
    if (!*example || strcmp(walk->path, example) < 0) {
        memcpy(example, walk->path, strlen(walk->path) + 1);
    }
}

static bool pass_over(struct walk *walk, const char *name)
{
    const struct format *format = format_suggested(name);
    if (format && format != &format_images) {
        remember(walk, walk->other_format);
    }
    if (format && format->fills_folders) {
        walk->has_several_fillers |= walk->filler && walk->filler != format;
        walk->filler = format;
        walk->filler_count++;
    }
    walk->catalog->ignored++;
    return true;
}

static bool visit_folder(struct walk *walk, int parent, const char *name, struct error *error)
{
    if (++walk->folder_count > FOLDERS_MAX) {
        return fail(error, ERROR_DATA, "there are more than %d folders", FOLDERS_MAX);
    }
    if (walk->depth == 0 && !is_in_store(walk)) {
        return catalog_add_class(walk->catalog, name, error);
    }
    if (walk->depth == FOLDER_DEPTH_MAX) {
        error_set(error, ERROR_DATA, "folders nest more than %d deep", FOLDER_DEPTH_MAX);
        return blame(walk, error);
    }
    walk->depth++;
    bool is_done = read_folder(walk, parent, name, error);
    walk->depth--;
    return is_done;
}

static bool visit_unreachable(struct walk *walk, bool is_sample, struct error *error)
{
    if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
        return blame_system(walk, error);
    }
    if (is_sample) {
        error_set(error, ERROR_NOT_FOUND, "it is a link that leads nowhere; mend or remove it");
        return blame(walk, error);
    }
    remember(walk, walk->broken_link);
    walk->catalog->ignored++;
    return true;
}

static bool visit(struct walk *walk, int parent, const struct dirent *entry, struct error *error)
{
    const char *name = entry->d_name;
    const bool is_sample = is_wanted(walk, name);
    if (entry->d_type == DT_DIR) {
        return visit_folder(walk, parent, name, error);
    }
    if (entry->d_type == DT_REG && !is_sample) {
        return pass_over(walk, name);
    }

    struct stat status;
    if (!guard_stat(catalog_guard(walk->catalog), parent, name, &status)) {
        return visit_unreachable(walk, is_sample, error);
    }
    if (S_ISDIR(status.st_mode)) {
        return visit_folder(walk, parent, name, error);
    }
    if (!is_sample) {
        return pass_over(walk, name);
    }
    if (!source_check_regular(&status, error)) {
        return blame(walk, error);
    }
    return catalog_add_file(walk->catalog, walk->path, &status, error);
}

/* Makes the path that of `name` in the folder whose path is its first `length` bytes. */
static bool set_path(struct walk *walk, size_t length, const char *name, struct error *error)
{
    /* The file will be opened by its absolute path, so that is what must fit. */
    if (strlen(walk->catalog->root) + length + strlen(name) + 2 >= PATH_MAX) {
        walk->path[length] = '\0';
        error_set(error, ERROR_DATA, "a path in it has more than %d bytes", PATH_MAX - 1);
        return blame(walk, error);
    }
    if (length > 0) {
        walk->path[length++] = '/';
    }
    memcpy(walk->path + length, name, strlen(name) + 1);
    return true;
}

static bool visit_entries(struct walk *walk, DIR *folder, struct error *error)
{
    const size_t length = strlen(walk->path);
    while (true) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            walk->path[length] = '\0';
            return errno == 0 || blame_system(walk, error);
        }
        const char *name = entry->d_name;
        if (is_litter(walk, name)) {
            walk->catalog->ignored += strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
        } else if (!set_path(walk, length, name, error) ||
                   !visit(walk, dirfd(folder), entry, error)) {
            return false;
        }
    }
}

/* The depth limit would end a loop too, but only after listing the same files many times. */
static bool extend_trail(struct walk *walk, int descriptor, struct error *error)
{
    struct stat *here = &walk->trail[walk->depth];
    if (fstat(descriptor, here) != 0) {
        return blame_system(walk, error);
    }
    for (const struct stat *above = walk->trail; above < here; above++) {
        if (above->st_dev == here->st_dev && above->st_ino == here->st_ino) {
            error_set(error, ERROR_DATA,
                      "it leads back to a folder that holds it; remove the link");
            return blame(walk, error);
        }
    }
    return true;
}

static bool read_folder(struct walk *walk, int parent, const char *name, struct error *error)
{
    int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return blame_system(walk, error);
    }
    DIR *folder = fdopendir(descriptor);
    if (!folder) {
        blame_system(walk, error);
        close(descriptor);
        return false;
    }
    bool is_done =
        (guard_admit(catalog_guard(walk->catalog), descriptor, error) || blame(walk, error)) &&
        extend_trail(walk, descriptor, error) && visit_entries(walk, folder, error);
    closedir(folder);
    return is_done;
}

bool walk_begin(struct walk *walk, struct catalog *catalog, struct error *error)
{
    *walk = (struct walk){
        .catalog = catalog,
        /* A list's paths are absolute. */
        .root = open(*catalog->root ? catalog->root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC),
    };
    return walk->root >= 0 || blame_system(walk, error);
}

void walk_end(struct walk *walk)
{
    close(walk->root);
}

bool walk_root(struct walk *walk, struct error *error)
{
    walk->depth = 0;
    return set_path(walk, 0, "", error) && read_folder(walk, walk->root, ".", error);
}

bool walk_class(struct walk *walk, const char *name, struct error *error)
{
    walk->depth = 1;
    return set_path(walk, 0, name, error) && read_folder(walk, walk->root, name, error);
}
