/*
 * One end of a connection: messages with a length before each, and descriptors beside them. It
 * never blocks. The owner waits for the socket in its own way and calls again.
 */
#pragma once

#include "base/error.h"
#include "proto/gpufeed.pb-c.h"

enum {
    PROTOCOL_OLDEST = 1,
    PROTOCOL_NEWEST = 1,
    MESSAGE_BYTES_MAX = 256 << 20, /* a list of two million paths */
    DESCRIPTORS_WAITING_MAX = 16,
};

enum flow {
    FLOW_DONE,
    FLOW_BLOCKED,
    FLOW_FAILED,
};

struct channel {
    int socket;
    uint64_t message_limit; /* on what comes, if the sender is not trusted; otherwise 0 */
    bool takes_descriptors; /* otherwise the kernel closes any that come */

    uint8_t *inbox;
    size_t inbox_capacity;
    size_t inbox_begin;
    size_t inbox_end;
    int descriptors[DESCRIPTORS_WAITING_MAX];
    size_t descriptor_count;

    struct frame *outbox;
    size_t outbox_bytes;
};

/* Closes the socket and all descriptors, and frees what was not sent or read. May be repeated. */
void channel_close(struct channel *channel);

/* Adds a message to what channel_flush sends, with a duplicate of `descriptor` unless it is -1. */
MUST_CHECK bool channel_queue(struct channel *channel, const ProtobufCMessage *message,
                              int descriptor, struct error *error);

MUST_CHECK enum flow channel_flush(struct channel *channel, struct error *error);

/* Free the message with protobuf_c_message_free_unpacked. A closed peer is ERROR_CONNECTION. */
MUST_CHECK enum flow channel_receive(struct channel *channel,
                                     const ProtobufCMessageDescriptor *type,
                                     ProtobufCMessage **message, struct error *error);

/* Whether channel_receive would return without reading from the socket. */
bool channel_has_message(const struct channel *channel);

/* The oldest descriptor that has come, now the caller's to close, or -1. */
int channel_take_descriptor(struct channel *channel);

/* As protobuf_c_message_unpack, but it fails rather than take far more memory than the bytes do. */
MUST_CHECK ProtobufCMessage *message_unpack_warily(const ProtobufCMessageDescriptor *type,
                                                   const uint8_t *bytes, size_t length);
