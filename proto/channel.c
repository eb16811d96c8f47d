#include "proto/channel.h"

#include "base/memory.h"
#include "base/size.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

enum {
    LENGTH_BYTES = sizeof(uint32_t),
    READ_BYTES = 64 << 10,
    /* Lists of numbers grow eightfold, but one of empty messages would grow fiftyfold. */
    UNPACKED_GROWTH_MAX = 10,
    ALLOCATION_OVERHEAD = 16,
};

struct frame {
    struct frame *prev;
    struct frame *next;
    int descriptor;
    size_t size;
    size_t sent;
    uint8_t bytes[];
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void close_descriptor(int *descriptor)
{
    if (*descriptor >= 0) {
        close(*descriptor);
        *descriptor = -1;
    }
}

static void drop_first_frame(struct channel *channel)
{
    struct frame *frame = channel->outbox;
    DL_DELETE(channel->outbox, frame);
    channel->outbox_bytes -= frame->size;
    close_descriptor(&frame->descriptor);
    free(frame);
}

void channel_close(struct channel *channel)
{
    while (channel->outbox) {
        drop_first_frame(channel);
    }
    while (channel->descriptor_count) {
        close(channel_take_descriptor(channel));
    }
    close_descriptor(&channel->socket);
    free(channel->inbox);
    *channel = (struct channel){.socket = -1};
}

/* What the errno of a failed send or receive means. */
static enum flow flow_of_errno(struct error *error)
{
    if (errno == EAGAIN || errno == EINTR) {
        return FLOW_BLOCKED;
    }
    error_set_system(error, errno, "the connection was lost");
    error->code = ERROR_CONNECTION;
    return FLOW_FAILED;
}

static uint64_t incoming_limit(const struct channel *channel)
{
    return channel->message_limit ? channel->message_limit : MESSAGE_BYTES_MAX;
}

static bool check_length(size_t length, uint64_t limit, struct error *error)
{
    return length <= limit || fail(error, ERROR_INVALID, "a message of %s is past the limit of %s",
                                   size_text(length).text, size_text(limit).text);
}

bool channel_queue(struct channel *channel, const ProtobufCMessage *message, int descriptor,
                   struct error *error)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    if (!check_length(length, MESSAGE_BYTES_MAX, error)) {
        return false;
    }
    struct frame *frame = allocate(1, sizeof *frame + LENGTH_BYTES + length, error);
    if (!frame) {
        return false;
    }
    frame->descriptor = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor >= 0 && frame->descriptor < 0) {
        error_set_system(error, errno, "cannot pass a descriptor");
        free(frame);
        return false;
    }
    uint32_t prefix = htole32((uint32_t)length);
    memcpy(frame->bytes, &prefix, LENGTH_BYTES);
    frame->size = LENGTH_BYTES + protobuf_c_message_pack(message, frame->bytes + LENGTH_BYTES);
    DL_APPEND(channel->outbox, frame);
    channel->outbox_bytes += frame->size;
    return true;
}

static ssize_t send_rest(int socket, struct frame *frame)
{
    struct iovec rest = {frame->bytes + frame->sent, frame->size - frame->sent};
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    union control control = {.bytes = {0}};
    if (frame->descriptor >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &frame->descriptor, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

enum flow channel_flush(struct channel *channel, struct error *error)
{
    while (channel->outbox) {
        struct frame *frame = channel->outbox;
        ssize_t sent = send_rest(channel->socket, frame);
        if (sent < 0) {
            return flow_of_errno(error);
        }
        close_descriptor(&frame->descriptor);
        frame->sent += (size_t)sent;
        if (frame->sent == frame->size) {
            drop_first_frame(channel);
        }
    }
    return FLOW_DONE;
}

/* The kernel ends a read at the first message that carries descriptors, and each carries one. */
static bool keep_descriptor(struct channel *channel, struct msghdr *message, struct error *error)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (header && header->cmsg_type == SCM_RIGHTS) {
        memcpy(&channel->descriptors[channel->descriptor_count++], CMSG_DATA(header), sizeof(int));
    }
    return !(message->msg_flags & MSG_CTRUNC) ||
           fail(error, channel->takes_descriptors ? ERROR_SYSTEM : ERROR_INVALID,
                channel->takes_descriptors
                    ? "a descriptor was lost on its way; raise the limit on open files (ulimit -n)"
                    : "a request came with a descriptor");
}

/* The inbox grows with what arrives, never with what a length merely promises. */
static enum flow read_more(struct channel *channel, struct error *error)
{
    if (channel->inbox_begin) {
        channel->inbox_end -= channel->inbox_begin;
        memmove(channel->inbox, channel->inbox + channel->inbox_begin, channel->inbox_end);
        channel->inbox_begin = 0;
    }
    if (!reserve_items(&channel->inbox, &channel->inbox_capacity, channel->inbox_end + READ_BYTES,
                       1, error)) {
        return FLOW_FAILED;
    }

    struct iovec room = {channel->inbox + channel->inbox_end,
                         channel->inbox_capacity - channel->inbox_end};
    struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1};
    union control control;
    if (channel->takes_descriptors && channel->descriptor_count < DESCRIPTORS_WAITING_MAX) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    ssize_t received = recvmsg(channel->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0) {
        return flow_of_errno(error);
    }
    if (received == 0) {
        error_set(error, ERROR_CONNECTION, "the connection was closed");
        return FLOW_FAILED;
    }
    channel->inbox_end += (size_t)received;
    return keep_descriptor(channel, &message, error) ? FLOW_DONE : FLOW_FAILED;
}

static uint32_t next_length(const struct channel *channel)
{
    uint32_t length = 0;
    memcpy(&length, channel->inbox + channel->inbox_begin, LENGTH_BYTES);
    return le32toh(length);
}

/* A length past the limit counts too, so that it is refused without waiting for its bytes. */
bool channel_has_message(const struct channel *channel)
{
    size_t available = channel->inbox_end - channel->inbox_begin;
    return available >= LENGTH_BYTES && (next_length(channel) <= available - LENGTH_BYTES ||
                                         next_length(channel) > incoming_limit(channel));
}

static void *allocate_from_allowance(void *context, size_t size)
{
    uint64_t *allowance = context;
    uint64_t cost = size + ALLOCATION_OVERHEAD;
    if (cost > *allowance) {
        return NULL;
    }
    *allowance -= cost;
    return malloc(size);
}

static void free_allowed(void *context, void *memory)
{
    free(memory);
}

ProtobufCMessage *message_unpack_warily(const ProtobufCMessageDescriptor *type,
                                        const uint8_t *bytes, size_t length)
{
    uint64_t allowance = UNPACKED_GROWTH_MAX * (length + MIB);
    ProtobufCAllocator allocator = {allocate_from_allowance, free_allowed, &allowance};
    return protobuf_c_message_unpack(type, &allocator, length, bytes);
}

enum flow channel_receive(struct channel *channel, const ProtobufCMessageDescriptor *type,
                          ProtobufCMessage **message, struct error *error)
{
    while (!channel_has_message(channel)) {
        enum flow flow = read_more(channel, error);
        if (flow != FLOW_DONE) {
            return flow;
        }
    }
    uint32_t length = next_length(channel);
    if (!check_length(length, incoming_limit(channel), error)) {
        return FLOW_FAILED;
    }

    const uint8_t *bytes = channel->inbox + channel->inbox_begin + LENGTH_BYTES;
    channel->inbox_begin += LENGTH_BYTES + length;
    errno = 0;
    *message = channel->message_limit ? message_unpack_warily(type, bytes, length)
                                      : protobuf_c_message_unpack(type, NULL, length, bytes);
    if (!*message && errno == ENOMEM) {
        error_set(error, ERROR_MEMORY, "out of memory");
        return FLOW_FAILED;
    }
    if (channel->inbox_begin == channel->inbox_end && channel->inbox_capacity > MIB) {
        free(channel->inbox);
        channel->inbox = NULL;
        channel->inbox_capacity = channel->inbox_begin = channel->inbox_end = 0;
    }
    if (!*message) {
        error_set(error, ERROR_INVALID, "a message is not a %s", type->name);
        return FLOW_FAILED;
    }
    return FLOW_DONE;
}

int channel_take_descriptor(struct channel *channel)
{
    if (!channel->descriptor_count) {
        return -1;
    }
    int descriptor = channel->descriptors[0];
    channel->descriptor_count--;
    memmove(channel->descriptors, channel->descriptors + 1,
            channel->descriptor_count * sizeof(int));
    return descriptor;
}
