/*
 * From a source to its dataset. Its files are listed each time, which is how a change is noticed.
 * They are read only if no dataset of just those files is known, or on its way.
 */
#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/formats/format.h"
#include "daemon/formats/pairs.h"
#include "daemon/server/requests.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

struct scan {
    struct task task;
    struct peer *peer;
    struct cache *cache;
    struct config *config;       /* which the guard points into */
    const Gpufeed__Open *source; /* the peer has it */
    struct scan_request request;
    struct options options;
    bool is_configured;
    source_callback *found;
    struct scan_watch watch;
    uint64_t began_at; /* by uv_hrtime */

    struct catalog *catalog; /* once it is listed */
    uint64_t origin;
    uint64_t version;
    struct scan *next;      /* among the server's, or among another's followers */
    struct scan *followers; /* of the same files */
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
        char *path = entry->was_missing ? pair_resolve(entry->path) : NULL;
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
    catalog_destroy(scan->catalog);
    options_finalize(&scan->options);
    peer_release(scan->peer);
    config_release(scan->config);
    free(scan);
}

static void list_source(struct task *task, unsigned thread)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    scan->catalog = resolve_latecomers(scan) ? format_list(&scan->request, &scan->error) : NULL;
    guard_finalize(&scan->guard);
    if (scan->catalog) {
        scan->origin = catalog_origin(scan->catalog);
        scan->version = catalog_version(scan->catalog);
    }
}

static void describe_source(struct task *task, unsigned thread)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    struct catalog *catalog = scan->catalog;
    scan->catalog = NULL;
    if (format_describe(catalog, &scan->request, &scan->error)) {
        scan->dataset = dataset_create(scan->cache, catalog, NULL, &scan->error);
    } else {
        catalog_destroy(catalog);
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
        found(peer, &FOUND_PUBLISHED(dataset));
    } else {
        refuse_or_defer(peer, error);
    }
}

static void answer(struct scan *scan, struct dataset *dataset)
{
    struct peer *peer = scan->peer;
    if (!dataset) {
        try_shared(peer, scan->is_configured ? "" : scan->source->name, scan->found, &scan->error);
    } else if (access_note_opener(peer, dataset, &scan->error)) {
        const struct options *options = &scan->options;
        scan->found(
            peer, &(struct found){dataset, options->window, options->stride, scan->is_configured});
    } else {
        peer_refuse(peer, &scan->error);
    }
}

/* Takes the reference. With none, the scan has failed. */
static void end_scan(struct scan *scan, struct dataset *dataset)
{
    scan->peer->scan = NULL;
    if (!scan->peer->closing) {
        answer(scan, dataset);
    }
    dataset_release(dataset);
    free_scan(scan);
}

static void source_listed(struct task *task);

static void make_room_for_stash(struct scan *scan)
{
    const struct ledger *folder = &scan->cache->folder.ledger;
    if (scan->error.code == ERROR_MEMORY && folder->refused_at >= scan->began_at &&
        evict_idle_spool(scan->cache, ledger_room(folder, FOR_TRANSIT) + 1)) {
        error_set(&scan->error, ERROR_BUSY, "the cache folder is making room");
    }
}

static void source_described(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    struct scan *followers = scan->followers;
    LL_DELETE(scan->peer->server->scans, scan);
    if (scan->peer->closing && !followers) {
        cache_discard(scan->cache, scan->dataset);
        scan->dataset = NULL;
    }
    make_room_for_stash(scan);
    end_scan(scan, scan->dataset ? cache_adopt(scan->cache, scan->dataset) : NULL);

    struct scan *follower = NULL;
    struct scan *following = NULL;
    LL_FOREACH_SAFE(followers, follower, following) {
        source_listed(&follower->task);
    }
}

static void source_listed(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    struct server *server = scan->peer->server;
    const bool goes_on = scan->catalog && !scan->peer->closing;
    struct dataset *known = goes_on ? cache_recall(scan->cache, scan->origin, scan->version) : NULL;
    if (known || !goes_on) {
        end_scan(scan, known);
        return;
    }
    struct scan *other = NULL;
    LL_FOREACH(server->scans, other) {
        if (other->origin == scan->origin && other->version == scan->version) {
            LL_APPEND(other->followers, scan);
            return;
        }
    }
    LL_PREPEND(server->scans, scan);
    scan->task = (struct task){.run = describe_source, .done = source_described};
    pool_submit(server->scanners, &scan->task);
}

void scan_equip(struct server *server, const struct config *config, struct scan_watch *watch)
{
    struct device *host = server->devices->host;
    watch->stamps_have_inodes = access_opens_files_for_others(config);
    watch->ledger = &host->ledger;
    watch->folder = &server->cache.folder;
    watch->threads = pool_threads(host->pool);
}

static bool read_options(struct options *options, const Gpufeed__Open *source,
                         const struct configured_dataset *entry, struct error *error)
{
    bool is_read = !entry || options_copy(options, &entry->options, error);
    for (size_t index = 0; is_read && index < source->n_options; index++) {
        const Gpufeed__Option *option = source->options[index];
        is_read = options_set(options, option->name, option->values, option->n_values, error);
    }
    return is_read && (options->window || !options->stride ||
                       fail(error, ERROR_INVALID, "the option 'stride' needs a 'window'"));
}

static void confine(struct scan *scan)
{
    const struct config *config = scan->config;
    for (size_t index = 0; index < config->dataset_count; index++) {
        const struct configured_dataset *entry = &config->datasets[index];
        /* Any file is raw tokens, and a dataset's groups are not meant to have its other files. */
        bool reads_raw = scan->options.given & ~entry->options.given & OPTION_DTYPE;
        scan->precincts[index] =
            (struct precinct){entry->path, access_admits(scan->peer, entry), reads_raw};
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

/* If it is gone, what has its name now lets the client tell that it has been replaced. */
static void find_again(struct peer *peer, const Gpufeed__Open *source, source_callback *found)
{
    struct dataset *dataset =
        access_find_published(peer, source->publisher, source->name, source->published_id);
    const struct user *publisher = NULL;
    LL_SEARCH_SCALAR(peer->server->users, publisher, id, source->publisher);
    if (!dataset && publisher && user_may_offer_more(publisher)) {
        peer_refuse(peer, &(struct error){ERROR_BUSY, "its publisher may be bringing it back"});
        return;
    }
    if (!dataset) {
        dataset = cache_find_published(&peer->server->cache, source->publisher, source->name);
    }
    if (dataset && access_may_see(peer, dataset)) {
        found(peer, &FOUND_PUBLISHED(dataset));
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
    scan->task = (struct task){.run = list_source, .done = source_listed};
    scan->peer = peer_retain(peer);
    scan->cache = &server->cache;
    scan->config = config_retain(server->config);
    scan->source = source;
    scan->is_configured = entry != NULL;
    scan->request = (struct scan_request){
        .paths = entry ? &entry->path : source->paths,
        .count = entry ? 1 : source->n_paths,
        .is_list = !entry && source->is_list,
        .options = &scan->options,
        .watch = &scan->watch,
    };
    scan->found = found;
    scan->began_at = uv_hrtime();
    bool has_options = read_options(&scan->options, source, entry, &scan->error);
    confine(scan);
    scan_equip(server, scan->config, &scan->watch);
    if (!has_options) {
        end_scan(scan, NULL);
        return;
    }
    peer->scan = &scan->watch;
    peer->scanned_path = scan->request.is_list ? "a list of files" : scan->request.paths[0];
    pool_submit(server->listers, &scan->task);
}

void find_source(struct peer *peer, const Gpufeed__Open *request, source_callback *found)
{
    const struct server *server = peer->server;
    struct dataset *own = cache_find_published(&server->cache, peer->identity.user, request->name);
    const struct configured_dataset *entry = access_find_name(server->config, request->name);
    struct error error;
    if (request->published_id) {
        find_again(peer, request, found);
    } else if (own) {
        found(peer, &FOUND_PUBLISHED(own));
    } else if (entry && !access_admits(peer, entry)) {
        error_set(&error, ERROR_PERMISSION, "the dataset '%s' is for groups that you are not in",
                  entry->name);
        peer_refuse(peer, &error);
    } else if (entry || check_paths(request, &error)) {
        begin_scan(peer, request, entry, found);
    } else {
        try_shared(peer, request->name, found, &error);
    }
}
