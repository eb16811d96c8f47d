/* From a source to its dataset. Each time it is scanned again, which is how a change is noticed. */
#include "base/memory.h"
#include "daemon/formats/format.h"
#include "daemon/server/requests.h"

#include <stdlib.h>

struct scan {
    struct task task;
    struct peer *peer;
    struct cache *cache;
    const Gpufeed__Open *source; /* the peer has it */
    source_callback *found;
    struct scan_watch watch;
    struct dataset *dataset;
    struct error error;
};

static void scan_source(struct task *task, unsigned thread)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    const Gpufeed__Open *source = scan->source;
    struct catalog *catalog =
        source->is_list
            ? format_scan_list(source->paths, source->n_paths, &scan->watch, &scan->error)
            : format_scan(source->paths[0], &scan->watch, &scan->error);
    if (catalog) {
        scan->dataset = dataset_create(catalog, NULL, scan->cache->devices, &scan->error);
    } else if (scan->error.code == ERROR_NOT_FOUND && *source->name) {
        error_append(&scan->error, ", and nothing is published as '%s'", source->name);
    }
}

static void source_scanned(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    scan->peer->scan = NULL;
    if (scan->peer->closing) {
        cache_discard(scan->cache, scan->dataset);
    } else if (scan->dataset) {
        struct dataset *dataset = cache_adopt(scan->cache, scan->dataset);
        scan->found(scan->peer, dataset);
        dataset_release(dataset);
    } else {
        refuse_or_defer(scan->peer, &scan->error);
    }
    peer_release(scan->peer);
    free(scan);
}

static bool check_paths(const Gpufeed__Open *source, struct error *error)
{
    if (!source->n_paths && *source->name) {
        return fail(error, ERROR_NOT_FOUND, "nothing is published as '%s'", source->name);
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

void find_source(struct peer *peer, const Gpufeed__Open *source, source_callback *found)
{
    struct dataset *published = cache_find_published(&peer->server->cache, source->name);
    if (published) {
        found(peer, published);
        return;
    }
    struct error error;
    struct scan *scan = check_paths(source, &error) ? allocate(1, sizeof *scan, &error) : NULL;
    if (!scan) {
        peer_refuse(peer, &error);
        return;
    }
    scan->task = (struct task){.run = scan_source, .done = source_scanned};
    scan->peer = peer_retain(peer);
    scan->cache = &peer->server->cache;
    scan->source = source;
    scan->found = found;
    peer->scan = &scan->watch;
    peer->scanned_path = source->is_list ? "a list of files" : source->paths[0];
    pool_submit(peer->server->scanners, &scan->task);
}
