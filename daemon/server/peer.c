#include "daemon/server/peer.h"

#include "base/log.h"
#include "base/memory.h"
#include "proto/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* More than any one reply. A client that lets this much pile up is not reading. */
#define OUTBOX_BYTES_MAX (512 * MIB)
/* Less than this is not worth adding up a user's connections for. */
#define NOTABLE_BYTES MIB

struct peer *peer_retain(struct peer *peer)
{
    peer->references++;
    return peer;
}

void peer_release(struct peer *peer)
{
    if (!--peer->references) {
        gpufeed__request__free_unpacked(peer->request, NULL);
        free(peer->identity.groups.ids);
        free(peer);
    }
}

void peer_end_view(struct peer *peer)
{
    if (peer->view.column) {
        column_remove_view(peer->view.column, peer->view.device);
        dataset_remove_user(peer->view.column->dataset);
        peer->view.column = NULL;
    }
}

static void give_back(uv_handle_t *handle)
{
    struct peer *peer = handle->data;
    if (peer->fill) {
        fill_cancel(peer->fill);
    }
    if (peer->scan) {
        peer->scan->is_cancelled = true;
    }
    peer_end_view(peer);
    feed_destroy(peer->feed);
    upload_destroy(peer->upload);
    table_release(peer->table);
    channel_close(&peer->channel);
    peer->callbacks->left(peer);
    peer_release(peer);
}

void peer_close(struct peer *peer)
{
    if (!peer->closing) {
        peer->closing = true;
        uv_close((uv_handle_t *)&peer->poll, give_back);
    }
}

static void drop(struct peer *peer, const struct error *error)
{
    if (error->code != ERROR_CONNECTION) {
        log_warning("dropping process %d of user %u: %s", peer->identity.process,
                    peer->identity.user, error->message);
    }
    peer_close(peer);
}

void peer_expel(struct peer *peer, const struct error *error)
{
    peer_refuse(peer, error);
    drop(peer, error);
}

uint64_t peer_buffered_bytes(const struct peer *peer)
{
    return peer->channel.inbox_capacity + peer->channel.outbox_bytes +
           (peer->request ? peer->request_bytes : 0);
}

static bool check_buffers(const struct peer *peer, struct error *error)
{
    return peer_buffered_bytes(peer) < NOTABLE_BYTES || peer->callbacks->may_buffer(peer, error);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void flush(struct peer *peer)
{
    struct error error;
    enum flow flow = channel_flush(&peer->channel, &error);
    int events = UV_READABLE | (flow == FLOW_BLOCKED ? UV_WRITABLE : 0);
    if (flow == FLOW_FAILED) {
        drop(peer, &error);
    } else if (events != peer->events) {
        peer->events = events;
        uv_poll_start(&peer->poll, events, on_ready);
    }
}

static void dispatch(struct peer *peer, ProtobufCMessage *message)
{
    if (peer->busy) {
        struct error error;
        error_set(&error, ERROR_INVALID, "a request came before the last was answered");
        protobuf_c_message_free_unpacked(message, NULL);
        peer_expel(peer, &error);
        return;
    }
    gpufeed__request__free_unpacked(peer->request, NULL);
    peer->request = (Gpufeed__Request *)message;
    peer->asked_at = uv_hrtime();
    peer->callbacks->request(peer, peer->request);
    if (!peer->busy) {
        gpufeed__request__free_unpacked(peer->request, NULL);
        peer->request = NULL;
    } else {
        peer->request_bytes = protobuf_c_message_get_packed_size(message);
    }
}

static void receive(struct peer *peer)
{
    /* One read's worth at a turn, so that a client that never stops sending starves nobody. */
    do {
        struct error error;
        ProtobufCMessage *message = NULL;
        enum flow flow =
            channel_receive(&peer->channel, &gpufeed__request__descriptor, &message, &error);
        if (flow == FLOW_BLOCKED && check_buffers(peer, &error)) {
            return;
        }
        if (flow != FLOW_DONE) {
            peer_expel(peer, &error);
            return;
        }
        dispatch(peer, message);
    } while (!peer->closing && channel_has_message(&peer->channel));
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct peer *peer = poll->data;
    if (status < 0) {
        peer_close(peer);
        return;
    }
    if (events & UV_WRITABLE) {
        flush(peer);
    }
    if (events & UV_READABLE && !peer->closing) {
        receive(peer);
    }
}

void peer_send(struct peer *peer, const Gpufeed__Reply *reply, int descriptor)
{
    struct error error;
    if (peer->closing) {
        return;
    }
    if (peer->channel.outbox_bytes > OUTBOX_BYTES_MAX) {
        error_set(&error, ERROR_INVALID, "it does not read its replies");
        drop(peer, &error);
    } else if (!check_buffers(peer, &error) ||
               !channel_queue(&peer->channel, &reply->base, descriptor, &error)) {
        drop(peer, &error);
    } else {
        flush(peer);
    }
}

static void send_reply(void *peer, const Gpufeed__Reply *reply, int descriptor)
{
    peer_send(peer, reply, descriptor);
}

struct outlet peer_outlet(struct peer *peer)
{
    return (struct outlet){send_reply, peer};
}

void peer_reply(struct peer *peer, const Gpufeed__Reply *reply)
{
    peer->busy = false;
    peer_send(peer, reply, -1);
}

void peer_reply_done(struct peer *peer)
{
    Gpufeed__Empty empty = GPUFEED__EMPTY__INIT;
    peer_reply(peer, &REPLY(DONE, done, &empty));
}

void peer_refuse(struct peer *peer, const struct error *error)
{
    const struct outlet outlet = peer_outlet(peer);
    peer->busy = false;
    announce_error(&outlet, error);
}

static bool identify(int socket, struct identity *identity, struct error *error)
{
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    socklen_t groups_size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0 ||
        (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &groups_size) < 0 &&
         errno != ERANGE)) {
        return fail_system(error, errno, "cannot tell who the client is");
    }
    size_t count = 1 + groups_size / sizeof(gid_t);
    gid_t *groups = allocate(count, sizeof *groups, error);
    *identity = (struct identity){credentials.uid, credentials.pid, {groups, count}};
    if (!groups) {
        return false;
    }
    groups[0] = credentials.gid;
    return getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &groups_size) == 0 ||
           fail_system(error, errno, "cannot tell the client's groups");
}

static bool watch(struct peer *peer, uv_loop_t *loop, int socket, struct error *error)
{
    int result = uv_poll_init(loop, &peer->poll, socket);
    return result == 0 || fail_system(error, -result, "cannot watch the connection");
}

struct peer *peer_create(uv_loop_t *loop, int socket, const struct peer_callbacks *callbacks,
                         struct error *error)
{
    struct peer *peer = allocate(1, sizeof *peer, error);
    if (!peer || !identify(socket, &peer->identity, error) || !watch(peer, loop, socket, error)) {
        close(socket);
        free(peer ? peer->identity.groups.ids : NULL);
        free(peer);
        return NULL;
    }
    peer->callbacks = callbacks;
    peer->channel.socket = socket;
    peer->poll.data = peer;
    flush(peer);
    return peer_retain(peer);
}
