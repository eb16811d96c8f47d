/* What the daemon does for each request. Each ends it with a reply or a refusal, now or later. */
#pragma once

#include "daemon/server/peer.h"
#include "daemon/server/server.h"

void serve_request(struct peer *peer, const Gpufeed__Request *request);

/* If it was for want of memory that a cache can give up, the client is told to ask again. */
void refuse_or_defer(struct peer *peer, const struct error *error);

/* scan.c */
typedef void source_callback(struct peer *peer, struct dataset *dataset);

/* Calls back, now or later, with a dataset that is only lent. Otherwise it refuses the request. */
void find_source(struct peer *peer, const Gpufeed__Open *source, source_callback *found);

/* datasets.c */
void serve_open(struct peer *peer, const Gpufeed__Open *request);
void serve_attach(struct peer *peer, const Gpufeed__Attach *request);
void serve_join(struct peer *peer, const Gpufeed__Join *request);
void serve_names(struct peer *peer, const Gpufeed__Names *request);

/* Leases some fields of a dataset, or all if `count` is 0, to the peer, and describes them. */
void lease_dataset(struct peer *peer, struct dataset *dataset, Gpufeed__Selection *const *fields,
                   size_t count);

/* publish.c */
void serve_publish(struct peer *peer, const Gpufeed__Publish *request);
void serve_write(struct peer *peer);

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
