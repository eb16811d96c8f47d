#include "daemon/io/spool.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ADVICE "; start the daemon with another --cache-dir"

static void choose_path(char path[PATH_MAX], const char *given)
{
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (given) {
        snprintf(path, PATH_MAX, "%s", given);
    } else if (caches && *caches == '/') {
        snprintf(path, PATH_MAX, "%s/gpufeed", caches);
    } else if (home && *home == '/') {
        snprintf(path, PATH_MAX, "%s/.cache/gpufeed", home);
    } else {
        snprintf(path, PATH_MAX, "/var/tmp");
    }
}

static bool make_folders(char *path)
{
    for (char *slash = strchr(path + (*path == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static bool is_writable_folder(const char *path)
{
    char within[PATH_MAX + 2];
    snprintf(within, sizeof within, "%s/.", path);
    return access(within, W_OK | X_OK) == 0;
}

void spool_folder_open(struct spool_folder *folder, const char *path, struct amount budget)
{
    *folder = (struct spool_folder){.ledger = {.name = "cache folder's", .option = "--cache-size"}};
    char chosen[PATH_MAX] = "";
    choose_path(chosen, path);
    struct statvfs system;
    if (make_folders(chosen) && realpath(chosen, folder->path) && is_writable_folder(chosen) &&
        statvfs(chosen, &system) == 0) {
        folder->ledger.budget = amount_of(budget, (uint64_t)system.f_blocks * system.f_frsize);
        return;
    }
    error_set_system(&folder->problem, errno, "cannot use the cache folder %s", chosen);
    error_append(&folder->problem, ADVICE);
    folder->problem.code = ERROR_MEMORY;
    memcpy(folder->path, chosen, sizeof chosen);
}

static struct spool *charge(struct ledger *ledger, uint64_t bytes, struct error *error)
{
    struct spool *spool = allocate(1, sizeof *spool, error);
    if (!spool || !ledger_charge(ledger, bytes, FOR_TRANSIT, error)) {
        free(spool);
        return NULL;
    }
    *spool = (struct spool){.descriptor = -1, .bytes = bytes, .ledger = ledger};
    return spool;
}

/* Not O_TMPFILE, which network file systems lack. Room is taken now, to fail before the work. */
static bool create_file(struct spool *spool, const char *folder, struct error *error)
{
    char *path = format_text(error, "%s/unpacked-XXXXXX", folder);
    if (!path) {
        return false;
    }
    spool->descriptor = mkostemp(path, O_CLOEXEC);
    bool created = spool->descriptor >= 0 && unlink(path) == 0 &&
                   (!spool->bytes || fallocate(spool->descriptor, 0, 0, (off_t)spool->bytes) == 0 ||
                    errno == EOPNOTSUPP);
    if (!created) {
        error_set_system(error, errno, "cannot put %s in the cache folder %s",
                         size_text(spool->bytes).text, folder);
        error_append(error, ADVICE);
        error->code = ERROR_MEMORY;
    }
    free(path);
    return created;
}

struct spool *spool_create(struct spool_folder *folder, uint64_t bytes, struct error *error)
{
    if (folder->problem.code) {
        *error = folder->problem;
        return NULL;
    }
    struct spool *spool = charge(&folder->ledger, bytes, error);
    if (spool && !create_file(spool, folder->path, error)) {
        spool_destroy(spool);
        return NULL;
    }
    return spool;
}

struct spool *spool_adopt(struct spool_folder *folder, struct keepsake *keepsake, uint64_t bytes,
                          struct error *error)
{
    struct spool *spool = charge(&folder->ledger, bytes, error);
    if (spool) {
        spool->descriptor = keepsake->descriptor;
        keepsake->descriptor = -1;
    }
    return spool;
}

struct spool *spool_create_in_memory(struct ledger *host, uint64_t bytes, struct error *error)
{
    struct spool *spool = charge(host, bytes, error);
    if (!spool) {
        return NULL;
    }
    spool->descriptor = memfd_create("gpufeed-spool", MFD_CLOEXEC);
    if (spool->descriptor < 0) {
        error_set_system(error, errno, "cannot allocate %s", size_text(bytes).text);
        spool_destroy(spool);
        return NULL;
    }
    return spool;
}

bool spool_extend(struct spool *spool, uint64_t bytes, struct error *error)
{
    if (!ledger_charge(spool->ledger, bytes, FOR_TRANSIT, error)) {
        return false;
    }
    spool->bytes += bytes;
    return true;
}

bool spool_write(const struct spool *spool, uint64_t offset, const uint8_t *data, uint64_t bytes,
                 struct error *error)
{
    for (uint64_t done = 0; done < bytes;) {
        ssize_t written =
            pwrite(spool->descriptor, data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR) {
            error_set_system(error, errno, "cannot write to the cache folder");
            error->code = ERROR_MEMORY;
            return false;
        }
        done += (uint64_t)MAX(written, 0);
    }
    return true;
}

void spool_destroy(struct spool *spool)
{
    if (!spool) {
        return;
    }
    if (spool->descriptor >= 0) {
        close(spool->descriptor);
    }
    ledger_refund(spool->ledger, spool->bytes, FOR_TRANSIT);
    free(spool);
}
