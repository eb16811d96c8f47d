/* From a source to its dataset. Each time it is scanned again, which is how a change is noticed. */
#include "base/memory.h"
#include "daemon/formats/format.h"
#include "daemon/server/requests.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct scan {
    struct task task;
    struct peer *peer;
    struct cache *cache;
    struct config *config;       /* which the guard points into */
    const Gpufeed__Open *source; /* the peer has it */
    const char *path;            /* unless it is a list */
    bool is_configured;
    source_callback *found;
    struct scan_watch watch;
    struct dataset *dataset;
    struct error error;
    struct guard guard;
    struct precinct precincts[];
};

/* A dataset that has come since the configuration was read may lie behind a link. */
static bool resolve_latecomers(struct scan *scan)
{
    for (size_t index = 0; scan->watch.guard && index < scan->config->dataset_count; index++) {
        const struct configured_dataset *entry = &scan->config->datasets[index];
        char *path = entry->was_missing ? realpath(entry->path, NULL) : NULL;
        if (entry->was_missing && !path && errno == ENOMEM) {
            return fail(&scan->error, ERROR_MEMORY, "out of memory");
        }
        scan->precincts[index].path = path ? path : entry->path;
    }
    return true;
}

static void free_scan(struct scan *scan)
{
    for (size_t index = 0; index < scan->config->dataset_count; index++) {
        if (scan->precincts[index].path != scan->config->datasets[index].path) {
            free((void *)scan->precincts[index].path);
        }
    }
    peer_release(scan->peer);
    config_release(scan->config);
    free(scan);
}

static void scan_source(struct task *task, unsigned thread)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    const Gpufeed__Open *source = scan->source;
    if (!resolve_latecomers(scan)) {
        return;
    }
    struct catalog *catalog =
        scan->path ? format_scan(scan->path, &scan->watch, &scan->error)
                   : format_scan_list(source->paths, source->n_paths, &scan->watch, &scan->error);
    guard_finalize(&scan->guard);
    if (catalog) {
        scan->dataset = dataset_create(scan->cache, catalog, NULL, &scan->error);
    }
}

/* Last of all, so that nobody can put data in the place of a file that another user means. */
static void try_shared(struct peer *peer, const char *name, source_callback *found,
                       struct error *error)
{
    bool is_absent = error->code == ERROR_NOT_FOUND || error->code == ERROR_PERMISSION;
    if (*name && is_absent) {
        error_append(error, "%snothing is published as '%s'", *error->message ? ", and " : "",
                     name);
    }
    struct dataset *dataset = *name && is_absent ? access_find_shared(peer, name, error) : NULL;
    if (dataset) {
        found(peer, dataset);
    } else {
        refuse_or_defer(peer, error);
    }
}

static void hand_over(struct scan *scan)
{
    struct dataset *dataset = cache_adopt(scan->cache, scan->dataset);
    if (access_note_opener(scan->peer, dataset, &scan->error)) {
        scan->found(scan->peer, dataset);
    } else {
        peer_refuse(scan->peer, &scan->error);
    }
    dataset_release(dataset);
}

static void source_scanned(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    scan->peer->scan = NULL;
    if (scan->peer->closing) {
        cache_discard(scan->cache, scan->dataset);
    } else if (scan->dataset) {
        hand_over(scan);
    } else {
        try_shared(scan->peer, scan->is_configured ? "" : scan->source->name, scan->found,
                   &scan->error);
    }
    free_scan(scan);
}

static void confine(struct scan *scan)
{
    const struct config *config = scan->config;
    for (size_t index = 0; index < config->dataset_count; index++) {
        const struct configured_dataset *entry = &config->datasets[index];
        scan->precincts[index] = (struct precinct){entry->path, access_admits(scan->peer, entry)};
    }
    scan->guard = (struct guard){
        .identity = &scan->peer->identity,
        .roots = config->roots,
        .root_count = config->root_count,
        .precincts = scan->precincts,
        .precinct_count = config->dataset_count,
        .folder = -1,
    };
    scan->watch.guard = scan->peer->user->is_trusted ? NULL : &scan->guard;
    scan->watch.stamps_have_inodes = access_opens_files_for_others(config);
}

static bool check_paths(const Gpufeed__Open *source, struct error *error)
{
    if (!source->n_paths && *source->name) {
        *error = (struct error){.code = ERROR_NOT_FOUND};
        return false;
    }
    if (!source->n_paths || (source->n_paths > 1 && !source->is_list)) {
        return fail(error, ERROR_INVALID, "a source is one path, or a list of at least one file");
    }
    for (size_t index = 0; index < source->n_paths; index++) {
        if (source->paths[index][0] != '/') {
            return fail(error, ERROR_INVALID, "'%s' is not an absolute path", source->paths[index]);
        }
    }
    return true;
}

struct dataset *find_published(const struct peer *peer, uid_t owner, const char *name,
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

/* If it is gone, what has its name now lets the client tell that it has been replaced. */
static void find_again(struct peer *peer, const Gpufeed__Open *source, source_callback *found)
{
    struct dataset *dataset =
        find_published(peer, source->publisher, source->name, source->published_id);
    const struct user *publisher = NULL;
    LL_SEARCH_SCALAR(peer->server->users, publisher, id, source->publisher);
    if (!dataset && publisher && publisher->is_offering) {
        peer_refuse(peer, &(struct error){ERROR_BUSY, "its publisher may be bringing it back"});
        return;
    }
    if (!dataset) {
        dataset = cache_find_published(&peer->server->cache, source->publisher, source->name);
    }
    if (dataset && access_may_see(peer, dataset)) {
        found(peer, dataset);
        return;
    }
    struct error error = {ERROR_NOT_FOUND, "its arrays are gone"};
    if (*source->name) {
        error_set(&error, ERROR_NOT_FOUND, "nothing is published as '%s'", source->name);
    }
    peer_refuse(peer, &error);
}

static void begin_scan(struct peer *peer, const Gpufeed__Open *source,
                       const struct configured_dataset *entry, source_callback *found)
{
    struct server *server = peer->server;
    struct error error;
    struct scan *scan =
        allocate(1, sizeof *scan + server->config->dataset_count * sizeof(struct precinct), &error);
    if (!scan) {
        peer_refuse(peer, &error);
        return;
    }
    scan->task = (struct task){.run = scan_source, .done = source_scanned};
    scan->peer = peer_retain(peer);
    scan->cache = &server->cache;
    scan->config = config_retain(server->config);
    scan->source = source;
    scan->is_configured = entry != NULL;
    if (entry || !source->is_list) {
        scan->path = entry ? entry->path : source->paths[0];
    }
    scan->found = found;
    confine(scan);
    peer->scan = &scan->watch;
    peer->scanned_path = scan->path ? scan->path : "a list of files";
    pool_submit(server->scanners, &scan->task);
}

void find_source(struct peer *peer, const Gpufeed__Open *source, source_callback *found)
{
    const struct server *server = peer->server;
    struct dataset *own = cache_find_published(&server->cache, peer->identity.user, source->name);
    const struct configured_dataset *entry = access_find_name(server->config, source->name);
    struct error error;
    peer->has_named_source = entry != NULL;
    if (source->published_id) {
        find_again(peer, source, found);
    } else if (own) {
        found(peer, own);
    } else if (entry && !access_admits(peer, entry)) {
        error_set(&error, ERROR_PERMISSION, "the dataset '%s' is for groups that you are not in",
                  entry->name);
        peer_refuse(peer, &error);
    } else if (entry || check_paths(source, &error)) {
        begin_scan(peer, source, entry, found);
    } else {
        try_shared(peer, source->name, found, &error);
    }
}
