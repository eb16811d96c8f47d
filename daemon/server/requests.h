/* What the daemon does for each request. Each ends it with a reply or a refusal, now or later. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/user.h"

#include <jansson.h>

void serve_request(struct peer *peer, const Gpufeed__Request *request);

/* If it was for want of memory that a cache can give up, the client is told to ask again. */
void refuse_or_defer(struct peer *peer, const struct error *error);

/* How a source's options cut its tokens into samples. With no window, its rows are the samples. */
struct cut {
    uint64_t window;
    uint64_t stride;
};

#define UNCUT ((struct cut){0})

/* scan.c */
typedef void source_callback(struct peer *peer, struct dataset *dataset, struct cut cut);

/* Calls back, now or later, with a dataset that is only lent. Otherwise it refuses the request. */
void find_source(struct peer *peer, const Gpufeed__Open *source, source_callback *found);

/* Tells a watch what a scan may use. */
void scan_equip(struct server *server, const struct config *config, struct scan_watch *watch);

/* Published data that the peer may have, by what it is rather than by who has the name now. */
struct dataset *find_published(const struct peer *peer, uid_t owner, const char *name,
                               uint64_t published_id);

/* datasets.c */
void serve_open(struct peer *peer, const Gpufeed__Open *request);
void serve_attach(struct peer *peer, const Gpufeed__Attach *request);
void serve_join(struct peer *peer, const Gpufeed__Join *request);
void serve_names(struct peer *peer, const Gpufeed__Names *request);

/* The column of a stored field, or of its windows. */
MUST_CHECK struct column *select_column(struct cut cut, struct dataset *dataset, const char *stored,
                                        struct error *error);

/* Leases some fields of a dataset, or all if `count` is 0, to the peer, and describes them. */
void lease_dataset(struct peer *peer, struct dataset *dataset, struct cut cut,
                   Gpufeed__Selection *const *fields, size_t count);

/* publish.c */
void serve_publish(struct peer *peer, const Gpufeed__Publish *request);
void serve_write(struct peer *peer);

/* keeping.c */
void serve_keep(struct peer *peer, const Gpufeed__Keep *request);
void serve_offer(struct peer *peer, const Gpufeed__Offer *request);
void serve_keepsake(struct peer *peer, const Gpufeed__Keepsake *request);
void offer_abandon(struct peer *peer);
void claims_watch(struct server *server);

/* Tells a publisher that its keepsakes are of no more use. */
void release_keeper(struct peer *peer);

/* The same for all of a dataset's if it is going, and otherwise that it has lost its name. */
void release_keepers(struct cache *cache, const struct dataset *dataset);

/* view.c */
void serve_view(struct peer *peer, const Gpufeed__View *request);

/* inspect.c, load.c and drop.c */
void serve_inspect(struct peer *peer, const Gpufeed__Inspect *request);
void serve_load(struct peer *peer, const Gpufeed__Load *request);
void serve_drop(struct peer *peer, const Gpufeed__Drop *request);

/* progress.c: with each request, so that a client that has to wait is told why. */
void progress_watch(struct server *server);

/* status.c */
void serve_status(struct peer *peer);

/* As much as the peer may see; with NULL, all. */
json_t *status_describe(const struct server *server, const struct peer *peer);
