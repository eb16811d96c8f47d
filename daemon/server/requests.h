/* What the daemon does for each request. Each ends it with peer_reply or peer_refuse, now or later.
 */
#pragma once

#include "daemon/server/peer.h"
#include "daemon/server/server.h"

void serve_request(struct peer *peer, const Gpufeed__Request *request);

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

/* status.c */
void serve_status(struct peer *peer);
