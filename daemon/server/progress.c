/* Tells clients that have been waiting for a while how far their work has got. */
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <utlist.h>

#define SILENCE_NANOSECONDS UINT64_C(500000000)

enum {
    TICK_MILLISECONDS = 200
};

static bool is_working(const struct peer *peer)
{
    return peer->scan || peer->fill || (peer->feed && feed_status(peer->feed).is_working);
}

static bool find_progress(const struct peer *peer, uint64_t since, struct progress *progress)
{
    if (peer->feed) {
        return feed_progress(peer->feed, since, progress);
    }
    if (peer->scan && peer->scan->bytes_passed) {
        *progress = (struct progress){"scanning", peer->scanned_path, "bytes",
                                      peer->scan->bytes_passed, peer->scan->bytes};
    } else if (peer->scan && peer->scan->sources) {
        *progress = (struct progress){"scanning", peer->scanned_path, "files",
                                      peer->scan->sources_read, peer->scan->sources};
    } else if (peer->scan) {
        *progress = (struct progress){"listing", peer->scanned_path, "files", peer->scan->files, 0};
    } else {
        *progress = fill_progress(peer->fill);
    }
    return peer->asked_at <= since;
}

static void tell(struct peer *peer, const struct progress *progress)
{
    Gpufeed__Progress message = GPUFEED__PROGRESS__INIT;
    message.activity = (char *)progress->activity;
    message.subject = (char *)progress->subject;
    message.unit = (char *)progress->unit;
    message.done = progress->done;
    message.total = progress->total;
    peer_send(peer, &REPLY(PROGRESS, progress, &message), -1);
}

static void tick(uv_timer_t *timer)
{
    const struct server *server = timer->loop->data;
    uint64_t since = uv_hrtime() - SILENCE_NANOSECONDS;
    bool any_waits = false;
    struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        if (!peer->wants_progress || peer->closing || !is_working(peer)) {
            continue;
        }
        any_waits = true;
        struct progress progress;
        if (!peer->channel.outbox_bytes && find_progress(peer, since, &progress)) {
            tell(peer, &progress);
        }
    }
    if (!any_waits) {
        uv_timer_stop(timer);
    }
}

void progress_watch(struct server *server)
{
    if (!server->stopping && !uv_is_active((uv_handle_t *)&server->progress)) {
        uv_timer_start(&server->progress, tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
    }
}
