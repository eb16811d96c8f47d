/* The configuration file. Once loaded it never changes, and any thread may read it. */
#pragma once

#include "base/size.h"
#include "daemon/core/identity.h"
#include "daemon/formats/options.h"

#include <sys/socket.h>

enum {
    THREADS_MAX = 1024
};

struct gpu_list {
    int *ordinals;
    size_t count;
};

bool gpu_list_has(const struct gpu_list *gpus, int ordinal);

struct configured_dataset {
    char *name;
    char *path; /* canonical, unless it was missing when the file was loaded */
    bool was_missing;
    struct options options;
    bool preloads;
    struct gpu_list preload_gpus; /* none means the host */
    bool is_restricted;           /* to `groups`; otherwise every user may open it */
    struct group_list groups;
    struct group_list view_groups;
};

/* For each user but root and the daemon's own. */
struct user_limits {
    uint64_t connections;
    uint64_t loaders;
    uint64_t message_bytes;
    struct amount slot_memory;      /* a share is of each device's budget */
    struct amount published_memory; /* a share is of the device's budget or the host's, if less */
};

struct config {
    char *path; /* absolute, or NULL if there is no file */

    char *socket; /* or NULL */
    struct amount device_memory;
    struct amount host_memory;
    bool has_gpu_list; /* otherwise all are used */
    struct gpu_list gpus;
    unsigned threads; /* 0 for one on each core */
    char *cache_dir;  /* or NULL */
    struct amount cache_size;

    char **roots; /* canonical, as a dataset's path is */
    size_t root_count;
    struct configured_dataset *datasets;
    size_t dataset_count;
    struct user_limits limits;
    struct sockaddr_storage metrics; /* AF_UNSPEC if they are off */

    char **warnings; /* such as of a path that is not there; each begins with file and line */
    size_t warning_count;

    size_t references; /* the loop counts them */
};

/* A NULL path gives the defaults. It looks up paths and groups, so it may block. */
MUST_CHECK struct config *config_load(const char *path, struct error *error);
struct config *config_retain(struct config *config);
void config_release(struct config *config);
