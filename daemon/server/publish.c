/* Requests that publish data. */
#include "base/memory.h"
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <stdlib.h>

static void end_upload(struct peer *peer)
{
    upload_destroy(peer->upload);
    peer->upload = NULL;
}

static bool offer_window(struct peer *peer, struct error *error)
{
    Gpufeed__Upload message = GPUFEED__UPLOAD__INIT;
    message.spare_offset = upload_spare_offset(peer->upload);
    message.n_piece_rows = upload_field_count(peer->upload);
    message.piece_rows = allocate(message.n_piece_rows, sizeof *message.piece_rows, error);
    if (!message.piece_rows) {
        return false;
    }
    for (size_t field = 0; field < message.n_piece_rows; field++) {
        message.piece_rows[field] = upload_piece_rows(peer->upload, field);
    }
    const struct outlet outlet = peer_outlet(peer);
    announce_segment(&outlet, upload_window(peer->upload));
    peer_reply(peer, &REPLY(UPLOAD, upload, &message));
    free(message.piece_rows);
    return true;
}

static bool acknowledge_piece(struct peer *peer, struct error *error)
{
    if (!upload_is_complete(peer->upload)) {
        peer_reply_done(peer);
        return true;
    }
    struct dataset *dataset = upload_commit(peer->upload, error);
    if (!dataset) {
        return false;
    }
    end_upload(peer);
    lease_source(peer, &FOUND_PUBLISHED(dataset), NULL, 0);
    dataset_release(dataset);
    return true;
}

static void step_ended(void *context, const struct error *failure)
{
    struct peer *peer = context;
    bool is_first = peer->request->kind_case == GPUFEED__REQUEST__KIND_PUBLISH;
    struct error error;
    if (!failure && (is_first ? offer_window(peer, &error) : acknowledge_piece(peer, &error))) {
        return;
    }
    refuse_or_defer(peer, failure ? failure : &error);
    end_upload(peer);
}

void serve_publish(struct peer *peer, const Gpufeed__Publish *request)
{
    struct server *server = peer->server;
    struct error error;
    bool has_name = cache_find_published(&server->cache, peer->identity.user, request->name);
    size_t new_fields = has_name && !request->replace ? 0 : request->n_fields;
    const struct device *device = devices_find(server->devices, request->device, &error);
    if (device && user_check_fields(server, peer->user, new_fields, &error)) {
        peer->upload = upload_create(&server->cache, request, &peer->identity,
                                     user_publishing_room(server, peer->user, device), step_ended,
                                     peer, &error);
    }
    if (!peer->upload) {
        refuse_or_defer(peer, &error);
    }
}

void serve_write(struct peer *peer, const Gpufeed__Write *request)
{
    upload_take_piece(peer->upload, request->is_in_spare);
}
