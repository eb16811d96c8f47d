#include "daemon/server/access.h"

#include "base/memory.h"
#include "daemon/server/user.h"

#include <string.h>
#include <utlist.h>

const struct configured_dataset *access_find_configured(const struct config *config,
                                                        const struct dataset *dataset)
{
    /* One path may be configured with several options, and it governs a user's own as well. */
    const struct configured_dataset *found = NULL;
    for (size_t index = 0; !dataset->is_published && index < config->dataset_count; index++) {
        const struct configured_dataset *entry = &config->datasets[index];
        if (strcmp(entry->path, dataset->name) != 0) {
            continue;
        }
        if (options_hash(&entry->options) == options_hash(&dataset->catalog->options)) {
            return entry;
        }
        found = found ? found : entry;
    }
    return found;
}

const struct configured_dataset *access_find_name(const struct config *config, const char *name)
{
    for (size_t index = 0; index < config->dataset_count; index++) {
        if (!strcmp(config->datasets[index].name, name)) {
            return &config->datasets[index];
        }
    }
    return NULL;
}

bool access_admits(const struct peer *peer, const struct configured_dataset *entry)
{
    return peer->user->is_trusted || !entry->is_restricted ||
           identity_is_in_any(&peer->identity, entry->groups) ||
           identity_is_in_any(&peer->identity, entry->view_groups);
}

static bool has_opened(const struct peer *peer, const struct dataset *dataset)
{
    for (size_t index = 0; index < dataset->opener_count; index++) {
        if (dataset->openers[index] == peer->identity.user) {
            return true;
        }
    }
    return false;
}

static bool owns(const struct peer *peer, const struct dataset *dataset)
{
    return peer->user->is_trusted ||
           (dataset->is_published && dataset->owner == peer->identity.user);
}

bool access_may_see(const struct peer *peer, const struct dataset *dataset)
{
    const struct configured_dataset *entry = access_find_configured(peer->server->config, dataset);
    return owns(peer, dataset) || identity_is_in_any(&peer->identity, dataset->groups) ||
           (entry ? access_admits(peer, entry) : has_opened(peer, dataset));
}

bool access_may_view(const struct peer *peer, const struct dataset *dataset)
{
    const struct configured_dataset *entry = access_find_configured(peer->server->config, dataset);
    return owns(peer, dataset) ||
           (entry && identity_is_in_any(&peer->identity, entry->view_groups));
}

bool access_may_drop(const struct peer *peer, const struct dataset *dataset)
{
    return owns(peer, dataset) || (!access_find_configured(peer->server->config, dataset) &&
                                   dataset->opener_count == 1 && has_opened(peer, dataset));
}

bool access_note_opener(const struct peer *peer, struct dataset *dataset, struct error *error)
{
    if (has_opened(peer, dataset)) {
        return true;
    }
    if (!reserve_items(&dataset->openers, &dataset->opener_capacity, dataset->opener_count + 1,
                       sizeof *dataset->openers, error)) {
        return false;
    }
    dataset->openers[dataset->opener_count++] = peer->identity.user;
    return true;
}

struct table *access_find_table(const struct peer *peer, uint64_t token, struct error *error)
{
    struct table *table = NULL;
    DL_SEARCH_SCALAR(peer->server->cache.tables, table, token, token);
    if (table && (table->owner == peer->identity.user || peer->user->is_trusted)) {
        return table;
    }
    error_set(error, ERROR_NOT_FOUND, "the dataset is no longer open in the daemon; open it again");
    return NULL;
}

struct dataset *access_find_published(const struct peer *peer, uid_t owner, const char *name,
                                      uint64_t published_id)
{
    struct dataset *dataset = NULL;
    DL_FOREACH(peer->server->cache.datasets, dataset) {
        if (dataset->is_published && dataset->owner == owner &&
            dataset->signature == published_id && !strcmp(dataset->name, name) &&
            access_may_see(peer, dataset)) {
            return dataset;
        }
    }
    return NULL;
}

struct dataset *access_find_shared(const struct peer *peer, const char *name, struct error *error)
{
    struct dataset *found = NULL;
    struct dataset *dataset = NULL;
    DL_FOREACH(peer->server->cache.datasets, dataset) {
        if (!dataset->is_published || !dataset->is_current || strcmp(dataset->name, name) != 0 ||
            !identity_is_in_any(&peer->identity, dataset->groups)) {
            continue;
        }
        if (found) {
            error_set(error, ERROR_INVALID, "users %u and %u have both published '%s'",
                      found->owner, dataset->owner, name);
            return NULL;
        }
        found = dataset;
    }
    return found;
}
