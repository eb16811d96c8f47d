#include "daemon/server/config.h"

#include "base/memory.h"
#include "daemon/formats/pairs.h"
#include "daemon/server/setting.h"
#include "proto/address.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ROOTS_MAX = 256,
    DATASETS_MAX = 1024,
    NAME_BYTES_MAX = 255,
    USER_COUNT_MAX = 1 << 20,
};

#define MESSAGE_BYTES_MIN (64 * KIB)
#define MESSAGE_BYTES_MAX (256 * MIB)

static const struct config defaults = {
    .device_memory.share = 0.25,
    .host_memory.share = 0.25,
    .cache_size.share = 0.25,
    .limits =
        {
            .connections = 1024,
            .loaders = 256,
            .message_bytes = 64 * MIB,
            .slot_memory.share = 0.5,
            .published_memory.share = 0.5,
        },
    .references = 1,
};

bool gpu_list_has(const struct gpu_list *gpus, int ordinal)
{
    for (size_t index = 0; index < gpus->count; index++) {
        if (gpus->ordinals[index] == ordinal) {
            return true;
        }
    }
    return false;
}

/* A path that is not there is only a warning, since its file system may be mounted later. */
static bool read_data_path(struct config *config, const struct value *value, char **path,
                           struct error *error)
{
    struct error warning = {0};
    if (!setting_real_path(value, path, &warning, error)) {
        return false;
    }
    if (!warning.code) {
        return true;
    }
    size_t capacity = config->warning_count;
    if (!reserve_items(&config->warnings, &capacity, capacity + 1, sizeof(char *), error)) {
        return false;
    }
    char *message = duplicate(warning.message, error);
    config->warnings[config->warning_count++] = message;
    return message != NULL;
}

static bool read_socket(struct config *config, const struct value *value, struct error *error)
{
    struct sockaddr_un address;
    return !value->node ||
           (setting_path(value, &config->socket, error) &&
            (address_from_path(&address, config->socket, error) || value_blame(value, error)));
}

static bool read_memory(struct config *config, const struct value *value, struct error *error)
{
    enum {
        DEVICE,
        HOST,
        KEYS
    };
    static const char *const keys[KEYS] = {"device", "host"};
    struct value members[KEYS];
    return value_members(value, keys, KEYS, members, error) &&
           setting_amount(&members[DEVICE], &config->device_memory, error) &&
           setting_amount(&members[HOST], &config->host_memory, error);
}

static bool read_gpus(struct config *config, const struct value *value, struct error *error)
{
    config->has_gpu_list = value->node && !value_is(value, "all");
    return !config->has_gpu_list || setting_gpus(value, &config->gpus, error);
}

static bool read_threads(struct config *config, const struct value *value, struct error *error)
{
    uint64_t threads = 0;
    bool was_read = setting_count(value, THREADS_MAX, &threads, error);
    config->threads = (unsigned)threads;
    return was_read;
}

static bool read_roots(struct config *config, const struct value *value, struct error *error)
{
    size_t count = 0;
    if (!value_count(value, ROOTS_MAX, &count, error)) {
        return false;
    }
    config->roots = allocate(count, sizeof *config->roots, error);
    if (!config->roots) {
        return false;
    }
    config->root_count = count;
    for (size_t index = 0; index < count; index++) {
        struct value item = value_item(value, index);
        if (!read_data_path(config, &item, &config->roots[index], error)) {
            return false;
        }
    }
    return true;
}

static bool read_message_size(const struct value *value, uint64_t *bytes, struct error *error)
{
    struct amount amount = {.bytes = *bytes};
    if (!setting_amount(value, &amount, error)) {
        return false;
    }
    *bytes = amount.bytes;
    return (*bytes >= MESSAGE_BYTES_MIN && *bytes <= MESSAGE_BYTES_MAX) ||
           fail_at(value, error, "give a size from %s to %s", size_text(MESSAGE_BYTES_MIN).text,
                   size_text(MESSAGE_BYTES_MAX).text);
}

static bool read_limits(struct user_limits *limits, const struct value *value, struct error *error)
{
    enum {
        CONNECTIONS,
        LOADERS,
        MESSAGE_SIZE,
        SLOT_MEMORY,
        PUBLISHED_MEMORY,
        KEYS
    };
    static const char *const keys[KEYS] = {"connections", "loaders", "message_size", "slot_memory",
                                           "published_memory"};
    struct value members[KEYS];
    return value_members(value, keys, KEYS, members, error) &&
           setting_count(&members[CONNECTIONS], USER_COUNT_MAX, &limits->connections, error) &&
           setting_count(&members[LOADERS], USER_COUNT_MAX, &limits->loaders, error) &&
           read_message_size(&members[MESSAGE_SIZE], &limits->message_bytes, error) &&
           setting_amount(&members[SLOT_MEMORY], &limits->slot_memory, error) &&
           setting_amount(&members[PUBLISHED_MEMORY], &limits->published_memory, error);
}

static bool read_name(const struct config *config, struct configured_dataset *dataset,
                      const struct value *value, struct error *error)
{
    const char *name = NULL;
    if (!value_text(value, &name, error)) {
        return false;
    }
    if (strlen(name) > NAME_BYTES_MAX || strchr(name, '/')) {
        return fail_at(value, error, "a name has at most %d bytes and no '/'", NAME_BYTES_MAX);
    }
    for (size_t index = 0; &config->datasets[index] < dataset; index++) {
        if (!strcmp(config->datasets[index].name, name)) {
            return fail_at(value, error, "'%s' is the name of datasets[%zu] too", name, index);
        }
    }
    dataset->name = duplicate(name, error);
    return dataset->name != NULL;
}

static bool read_option(struct options *options, const char *name, const struct value *value,
                        struct error *error)
{
    size_t count = 0;
    const char **texts = value_count(value, DOCUMENT_BYTES_MAX, &count, error)
                             ? allocate(count, sizeof *texts, error)
                             : NULL;
    bool is_read = texts != NULL;
    for (size_t index = 0; is_read && index < count; index++) {
        struct value item = value_item(value, index);
        is_read = value_text(&item, &texts[index], error);
    }
    is_read = is_read && (options_set(options, name, (char *const *)texts, count, error) ||
                          value_blame(value, error));
    free((void *)texts);
    return is_read;
}

static bool read_options(struct options *options, const struct value *value, struct error *error)
{
    struct value members[OPTION_COUNT];
    bool is_read = value_members(value, option_names, OPTION_COUNT, members, error);
    for (size_t index = 0; is_read && index < OPTION_COUNT; index++) {
        is_read = !members[index].node ||
                  read_option(options, option_names[index], &members[index], error);
    }
    return is_read;
}

static bool read_preload(const struct config *config, struct configured_dataset *dataset,
                         const struct value *value, struct error *error)
{
    if (value_is_true(value) || value_is_false(value)) {
        dataset->preloads = value_is_true(value);
        return true;
    }
    struct gpu_list *gpus = &dataset->preload_gpus;
    if (!setting_gpus(value, gpus, error)) {
        error_append(error, ", or write true for host memory");
        return false;
    }
    for (size_t index = 0; config->has_gpu_list && index < gpus->count; index++) {
        if (!gpu_list_has(&config->gpus, gpus->ordinals[index])) {
            return fail_at(value, error, "GPU %d is not among the daemon's 'gpus'",
                           gpus->ordinals[index]);
        }
    }
    dataset->preloads = gpus->count > 0;
    return true;
}

/* A pair of files goes by its first. */
static bool read_dataset_path(struct config *config, struct configured_dataset *dataset,
                              const struct value *value, struct error *error)
{
    if (!read_data_path(config, value, &dataset->path, error)) {
        return false;
    }
    char *first = pair_resolve(dataset->path);
    if (first) {
        free(dataset->path);
        dataset->path = first;
    }
    return true;
}

/* Groups govern files however they are reached, so each entry would shut the other's out. */
static bool check_groups(const struct config *config, const struct configured_dataset *dataset,
                         const struct value *value, struct error *error)
{
    for (const struct configured_dataset *other = config->datasets; other < dataset; other++) {
        if (!strcmp(other->path, dataset->path) &&
            (other->is_restricted != dataset->is_restricted ||
             !group_lists_equal(other->groups, dataset->groups) ||
             !group_lists_equal(other->view_groups, dataset->view_groups))) {
            return fail_at(value, error, "'%s' has this path too, so give both the same groups",
                           other->name);
        }
    }
    return true;
}

static bool read_dataset(struct config *config, struct configured_dataset *dataset,
                         const struct value *value, struct error *error)
{
    enum {
        NAME,
        PATH,
        OPTIONS,
        PRELOAD,
        GROUPS,
        VIEW_GROUPS,
        KEYS
    };
    static const char *const keys[KEYS] = {"name",    "path",   "options",
                                           "preload", "groups", "view_groups"};
    struct value members[KEYS];
    if (!value_members(value, keys, KEYS, members, error)) {
        return false;
    }
    /* Commenting out the last group must not open the dataset to everybody. */
    dataset->is_restricted = members[GROUPS].is_written;
    return read_name(config, dataset, &members[NAME], error) &&
           read_dataset_path(config, dataset, &members[PATH], error) &&
           read_options(&dataset->options, &members[OPTIONS], error) &&
           read_preload(config, dataset, &members[PRELOAD], error) &&
           setting_groups(&members[GROUPS], &dataset->groups, error) &&
           setting_groups(&members[VIEW_GROUPS], &dataset->view_groups, error) &&
           check_groups(config, dataset, &members[PATH], error);
}

static bool read_datasets(struct config *config, const struct value *value, struct error *error)
{
    size_t count = 0;
    if (!value_count(value, DATASETS_MAX, &count, error)) {
        return false;
    }
    config->datasets = allocate(count, sizeof *config->datasets, error);
    if (!config->datasets) {
        return false;
    }
    config->dataset_count = count;
    for (size_t index = 0; index < count; index++) {
        struct value item = value_item(value, index);
        if (!read_dataset(config, &config->datasets[index], &item, error)) {
            return false;
        }
        config->datasets[index].was_missing = access(config->datasets[index].path, F_OK) < 0;
    }
    return true;
}

static bool read_config(struct config *config, const struct value *value, struct error *error)
{
    enum {
        SOCKET,
        MEMORY,
        GPUS,
        THREADS,
        CACHE_DIR,
        CACHE_SIZE,
        ROOTS,
        METRICS,
        LIMITS,
        DATASETS,
        KEYS
    };
    static const char *const keys[KEYS] = {"socket",    "memory",     "gpus",  "threads",
                                           "cache_dir", "cache_size", "roots", "metrics",
                                           "limits",    "datasets"};
    struct value members[KEYS];
    return value_members(value, keys, KEYS, members, error) &&
           read_socket(config, &members[SOCKET], error) &&
           read_memory(config, &members[MEMORY], error) &&
           read_gpus(config, &members[GPUS], error) &&
           read_threads(config, &members[THREADS], error) &&
           (!members[CACHE_DIR].node ||
            setting_path(&members[CACHE_DIR], &config->cache_dir, error)) &&
           setting_amount(&members[CACHE_SIZE], &config->cache_size, error) &&
           read_roots(config, &members[ROOTS], error) &&
           setting_address(&members[METRICS], &config->metrics, error) &&
           read_limits(&config->limits, &members[LIMITS], error) &&
           read_datasets(config, &members[DATASETS], error);
}

/* Links are kept, so that a reload follows one that has been pointed at a new file. */
static char *absolute_path(const char *path, struct error *error)
{
    char folder[PATH_MAX] = "";
    if (*path != '/' && !getcwd(folder, sizeof folder)) {
        error_set_system(error, errno, "cannot find the current directory");
        return NULL;
    }
    return format_text(error, "%s%s%s", folder, *folder ? "/" : "", path);
}

static bool read_file(struct config *config, const char *path, struct error *error)
{
    struct document document;
    struct value root;
    config->path = absolute_path(path, error);
    if (!config->path || !document_open(&document, path, &root, error)) {
        return false;
    }
    bool was_read = read_config(config, &root, error);
    document_close(&document);
    return was_read;
}

struct config *config_load(const char *path, struct error *error)
{
    struct config *config = allocate(1, sizeof *config, error);
    if (!config) {
        return NULL;
    }
    *config = defaults;
    if (path && !read_file(config, path, error)) {
        config_release(config);
        return NULL;
    }
    return config;
}

struct config *config_retain(struct config *config)
{
    config->references++;
    return config;
}

static void free_texts(char **texts, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        free(texts[index]);
    }
    free((void *)texts);
}

void config_release(struct config *config)
{
    if (!config || --config->references) {
        return;
    }
    for (size_t index = 0; index < config->dataset_count; index++) {
        struct configured_dataset *dataset = &config->datasets[index];
        free(dataset->name);
        free(dataset->path);
        options_finalize(&dataset->options);
        free(dataset->preload_gpus.ordinals);
        free(dataset->groups.ids);
        free(dataset->view_groups.ids);
    }
    free(config->datasets);
    free_texts(config->roots, config->root_count);
    free_texts(config->warnings, config->warning_count);
    free(config->gpus.ordinals);
    free(config->cache_dir);
    free(config->socket);
    free(config->path);
    free(config);
}
