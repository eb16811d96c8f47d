/*
 * Published data's second way back after a restart: its publisher keeps its descriptors, and
 * offers them to the next daemon.
 */
#include "base/memory.h"
#include "daemon/cache/record.h"
#include "daemon/cache/restore.h"
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* ---- Giving keepsakes ---- */

static void send_keepsake(struct peer *peer, struct keepsake keepsake)
{
    Gpufeed__Keepsake message = GPUFEED__KEEPSAKE__INIT;
    message.name = keepsake.name;
    peer_send(peer, &REPLY(KEEPSAKE, keepsake, &message), keepsake.descriptor);
}

static void send_originals(struct peer *peer, const struct column *column)
{
    for (size_t device = 0; device < column->devices->count; device++) {
        const struct replica *replica = &column->replicas[device];
        for (size_t index = 0; replica->is_original && index < replica->region->segment_count;
             index++) {
            const struct keepsake keepsake = region_keepsake(replica->region, index);
            if (keepsake.descriptor >= 0) {
                send_keepsake(peer, keepsake);
            }
        }
    }
}

void serve_keep(struct peer *peer, const Gpufeed__Keep *request)
{
    struct error error;
    const struct dataset *dataset =
        access_find_published(peer, peer->identity.user, request->name, request->published_id);
    if (!dataset) {
        peer_refuse(peer, &(struct error){ERROR_NOT_FOUND, "this user has published no such data"});
        return;
    }
    const struct keepsake record = record_copy(dataset, &error);
    if (record.descriptor < 0) {
        peer_refuse(peer, &error);
        return;
    }
    send_keepsake(peer, record);
    close(record.descriptor);
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        send_originals(peer, &dataset->columns[field]);
    }
    peer->kept = dataset;
    peer_reply_done(peer);
}

void release_keeper(struct peer *peer)
{
    if (peer->kept) {
        peer->kept = NULL;
        peer_refuse(peer, &(struct error){ERROR_NOT_FOUND, "the data is no longer published"});
    }
}

void release_keepers(struct cache *cache, const struct dataset *dataset)
{
    struct peer *peer = NULL;
    DL_FOREACH(CONTAINER_OF(cache, struct server, cache)->peers, peer) {
        if (peer->kept == dataset) {
            (dataset->references ? peer_reply_done : release_keeper)(peer);
        }
    }
}

/* ---- Taking them back ---- */

struct offer {
    struct task task;
    struct peer *peer;
    bool has_lost_name;
    uint64_t bytes_max;
    struct dataset *dataset;
    struct error error;
    size_t expected;
    size_t count;
    struct keepsake keepsakes[];
};

static void offer_destroy(struct offer *offer)
{
    for (size_t index = 0; index < offer->count; index++) {
        if (offer->keepsakes[index].descriptor >= 0) {
            close(offer->keepsakes[index].descriptor);
        }
    }
    offer->peer->user->is_offering = false;
    offer->peer->user->offer_ended_at = uv_hrtime();
    free(offer);
}

void offer_abandon(struct peer *peer)
{
    if (peer->offer) {
        offer_destroy(peer->offer);
    }
}

void serve_offer(struct peer *peer, const Gpufeed__Offer *request)
{
    struct error error;
    if (!request->count || request->count > KEEPSAKES_MAX) {
        error_set(&error, ERROR_INVALID, "an offer has from 1 to %d keepsakes", KEEPSAKES_MAX);
    } else if (peer->user->is_offering) {
        error_set(&error, ERROR_BUSY, "another offer of this user's is under way");
    } else {
        peer->offer =
            allocate(1, sizeof(struct offer) + request->count * sizeof(struct keepsake), &error);
    }
    if (!peer->offer) {
        peer_refuse(peer, &error);
        return;
    }
    peer->offer->peer = peer;
    peer->offer->has_lost_name = request->has_lost_name;
    peer->offer->expected = request->count;
    peer->user->is_offering = true;
    peer->channel.takes_descriptors = true;
    peer_reply_done(peer);
}

static void restore(struct task *task, unsigned thread)
{
    struct offer *offer = CONTAINER_OF(task, struct offer, task);
    offer->dataset = restore_offered(&offer->peer->server->cache, offer->keepsakes, offer->count,
                                     &offer->peer->identity, offer->bytes_max, &offer->error);
}

static bool check_limits(const struct peer *peer, const struct dataset *dataset,
                         struct error *error)
{
    uint64_t room = user_publishing_room(peer->server, peer->user, dataset->home);
    return user_check_fields(peer->server, peer->user, dataset->catalog->field_count, error) &&
           (dataset->published_bytes <= room ||
            fail(error, ERROR_MEMORY, "it is past this user's limit on published memory"));
}

static void restored(struct task *task)
{
    struct offer *offer = CONTAINER_OF(task, struct offer, task);
    struct peer *peer = offer->peer;
    if (offer->dataset && !check_limits(peer, offer->dataset, &offer->error)) {
        cache_discard(&peer->server->cache, offer->dataset);
        offer->dataset = NULL;
    }
    if (offer->dataset) {
        offer->dataset->record->is_current &= !offer->has_lost_name;
        restore_admit(&peer->server->cache, offer->dataset);
        peer_reply_done(peer);
    } else {
        refuse_or_defer(peer, &offer->error);
    }
    offer_destroy(offer);
    peer_release(peer);
}

void serve_keepsake(struct peer *peer, const Gpufeed__Keepsake *request)
{
    struct offer *offer = peer->offer;
    int descriptor = channel_take_descriptor(&peer->channel);
    if (descriptor < 0) {
        peer_expel(peer, &(struct error){ERROR_INVALID, "a keepsake came with no descriptor"});
        return;
    }
    struct keepsake *keepsake = &offer->keepsakes[offer->count++];
    snprintf(keepsake->name, sizeof keepsake->name, "%s", request->name);
    keepsake->descriptor = descriptor;
    if (offer->count < offer->expected) {
        peer->busy = false;
        return;
    }
    peer->offer = NULL;
    peer->channel.takes_descriptors = false;
    peer_retain(peer);
    offer->bytes_max = user_publishing_room(peer->server, peer->user, peer->server->devices->host);
    offer->task = (struct task){.run = restore, .done = restored};
    pool_submit(peer->server->cache.errands, &offer->task);
}
