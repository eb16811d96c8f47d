/* What the daemon does for each request. Each ends it with a reply or a refusal, now or later. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/user.h"

#include <jansson.h>

void serve_request(struct peer *peer, const Gpufeed__Request *request);

/* If it was for want of memory that a cache can give up, the client is told to ask again. */
void refuse_or_defer(struct peer *peer, const struct error *error);

/* What a request's source has turned out to be. */
struct found {
    struct dataset *dataset;
    uint64_t window; /* of tokens; with none, the dataset's rows are the samples */
    uint64_t stride;
    bool is_by_name; /* a published or configured one, rather than by path */
};

#define FOUND_PUBLISHED(data) ((struct found){.dataset = (data), .is_by_name = true})

/* scan.c */
typedef void source_callback(struct peer *peer, const struct found *source);

/* Calls back, now or later, with a dataset that is only lent. Otherwise it refuses the request. */
void find_source(struct peer *peer, const Gpufeed__Open *request, source_callback *found);

/* Tells a watch what a scan may use. */
void scan_equip(struct server *server, const struct config *config, struct scan_watch *watch);

/* datasets.c */
void serve_open(struct peer *peer, const Gpufeed__Open *request);
void serve_attach(struct peer *peer, const Gpufeed__Attach *request);
void serve_join(struct peer *peer, const Gpufeed__Join *request);
void serve_names(struct peer *peer, const Gpufeed__Names *request);

/* The column of a stored field, or of its windows. */
MUST_CHECK struct column *select_column(const struct found *source, const char *stored,
                                        struct error *error);

/* Leases some fields of a source, or all if `count` is 0, to the peer, and describes them. */
void lease_source(struct peer *peer, const struct found *source, Gpufeed__Selection *const *fields,
                  size_t count);

/* publish.c */
void serve_publish(struct peer *peer, const Gpufeed__Publish *request);
void serve_write(struct peer *peer, const Gpufeed__Write *request);

/* keeping.c */
void serve_keep(struct peer *peer, const Gpufeed__Keep *request);
void serve_offer(struct peer *peer, const Gpufeed__Offer *request);
void serve_keepsake(struct peer *peer, const Gpufeed__Keepsake *request);
void offer_abandon(struct peer *peer);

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
