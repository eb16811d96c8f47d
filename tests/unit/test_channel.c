#include "proto/channel.h"

#include "tests/unit/testing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* A Hello whose release is "hi". */
static const uint8_t frame[] = {4, 0, 0, 0, 0x1a, 2, 'h', 'i'};

static struct channel sender;
static struct channel receiver;
static size_t descriptors_before;

static int set_up(void **state)
{
    int sockets[2];
    descriptors_before = count_descriptors();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    sender = (struct channel){.socket = sockets[0]};
    receiver = (struct channel){.socket = sockets[1], .takes_descriptors = true};
    return 0;
}

static int tear_down(void **state)
{
    channel_close(&sender);
    channel_close(&receiver);
    assert_int_equal(count_descriptors(), descriptors_before);
    return 0;
}

static void write_raw(const void *bytes, size_t size)
{
    assert_int_equal(write(sender.socket, bytes, size), size);
}

static bool queue(const char *text, int descriptor)
{
    Gpufeed__Hello hello = GPUFEED__HELLO__INIT;
    hello.release = (char *)text;
    return channel_queue(&sender, &hello.base, descriptor, &error);
}

/* The file is known by its size. */
static void queue_with_file(const char *text, off_t size)
{
    int file = memfd_create("test", 0);
    assert_int_equal(ftruncate(file, size), 0);
    assert_succeeds(queue(text, file));
    close(file);
}

static void flush(void)
{
    assert_int_equal(channel_flush(&sender, &error), FLOW_DONE);
}

/* A message that comes must hold the text. */
static enum flow receive(const char *text)
{
    ProtobufCMessage *message = NULL;
    enum flow flow = channel_receive(&receiver, &gpufeed__hello__descriptor, &message, &error);
    if (flow == FLOW_DONE) {
        assert_string_equal(((Gpufeed__Hello *)message)->release, text);
        protobuf_c_message_free_unpacked(message, NULL);
    }
    return flow;
}

static void assert_receiving_fails(enum error_code code, const char *message)
{
    assert_fails(receive("") != FLOW_FAILED, code, message);
}

static void a_frame_is_a_little_endian_length_and_the_message(void **state)
{
    uint8_t bytes[2 * sizeof frame];
    assert_succeeds(queue("hi", -1));
    flush();
    assert_int_equal(read(receiver.socket, bytes, sizeof bytes), sizeof frame);
    assert_memory_equal(bytes, frame, sizeof frame);
}

static void a_frame_may_come_a_byte_at_a_time(void **state)
{
    for (size_t index = 0; index < sizeof frame; index++) {
        assert_int_equal(receive("hi"), FLOW_BLOCKED);
        write_raw(&frame[index], 1);
    }
    assert_int_equal(receive("hi"), FLOW_DONE);
}

static void frames_that_come_together_are_told_apart(void **state)
{
    assert_succeeds(queue("first", -1) && queue("", -1));
    flush();
    write_raw(frame, 5);
    assert_int_equal(receive("first"), FLOW_DONE);
    assert_true(channel_has_message(&receiver));
    assert_int_equal(receive(""), FLOW_DONE);
    assert_false(channel_has_message(&receiver));
    write_raw(frame + 5, sizeof frame - 5);
    assert_int_equal(receive("hi"), FLOW_DONE);
}

static void a_message_larger_than_the_socket_goes_in_parts_with_one_descriptor(void **state)
{
    static char text[4 * MIB];
    for (size_t index = 0; index + 1 < sizeof text; index++) {
        text[index] = (char)draw('a', 'z');
    }
    queue_with_file(text, 1);
    assert_int_equal(channel_flush(&sender, &error), FLOW_BLOCKED);
    while (receive(text) == FLOW_BLOCKED) {
        assert_int_not_equal(channel_flush(&sender, &error), FLOW_FAILED);
    }
    assert_int_equal(sender.outbox_bytes, 0);
    assert_int_equal(receiver.descriptor_count, 1);
}

static void descriptors_come_in_order_and_close_on_exec(void **state)
{
    const off_t count = 3 * DESCRIPTORS_WAITING_MAX;
    for (off_t size = 0; size < count; size++) {
        assert_succeeds(queue("plain", -1));
        queue_with_file("file", size);
    }
    flush();
    for (off_t size = 0; size < count; size++) {
        assert_int_equal(receive("plain"), FLOW_DONE);
        assert_int_equal(receive("file"), FLOW_DONE);
        int file = channel_take_descriptor(&receiver);
        assert_int_equal(lseek(file, 0, SEEK_END), size);
        assert_int_equal(fcntl(file, F_GETFD), FD_CLOEXEC);
        close(file);
    }
    assert_int_equal(channel_take_descriptor(&receiver), -1);
}

static void closing_closes_descriptors_that_were_not_sent_or_taken(void **state)
{
    queue_with_file("not taken", 0);
    flush();
    assert_int_equal(receive("not taken"), FLOW_DONE);
    queue_with_file("not sent", 0);
    channel_close(&sender);
    channel_close(&receiver);
    assert_int_equal(count_descriptors(), descriptors_before);
}

static void an_end_that_takes_no_descriptors_refuses_one(void **state)
{
    receiver.takes_descriptors = false;
    queue_with_file("", 0);
    flush();
    assert_receiving_fails(ERROR_INVALID, "a request came with a descriptor");
}

static void descriptors_that_are_never_taken_do_not_pile_up(void **state)
{
    for (int index = 0; index < DESCRIPTORS_WAITING_MAX; index++) {
        queue_with_file("", 0);
        flush();
        assert_int_equal(receive(""), FLOW_DONE);
    }
    queue_with_file("", 0);
    flush();
    assert_int_equal(receive(""), FLOW_FAILED);
    assert_int_equal(receiver.descriptor_count, DESCRIPTORS_WAITING_MAX);
}

static void a_length_past_the_limit_is_refused_at_once(void **state)
{
    write_raw((const uint8_t[]){0, 0, 0, 0x40}, 4);
    assert_receiving_fails(ERROR_INVALID, "a message of 1.0 GiB is past the limit of 256.0 MiB");
}

static void a_length_alone_takes_no_memory(void **state)
{
    write_raw((const uint8_t[]){0, 0, 0, 0x10}, 4);
    assert_int_equal(receive(""), FLOW_BLOCKED);
    assert_in_range(receiver.inbox_capacity, 4, MIB);
}

static void bytes_that_are_no_message_are_refused(void **state)
{
    write_raw((const uint8_t[]){2, 0, 0, 0, 0x1a, 9}, 6);
    assert_receiving_fails(ERROR_INVALID, "a message is not a gpufeed.Hello");
}

static void whole_frames_are_read_before_a_close_is_reported(void **state)
{
    write_raw(frame, sizeof frame);
    write_raw(frame, sizeof frame - 1);
    channel_close(&sender);
    assert_int_equal(receive("hi"), FLOW_DONE);
    assert_receiving_fails(ERROR_CONNECTION, "the connection was closed");
}

static void sending_to_a_closed_peer_raises_no_signal(void **state)
{
    channel_close(&receiver);
    assert_succeeds(queue("hi", -1));
    assert_fails(channel_flush(&sender, &error) != FLOW_FAILED, ERROR_CONNECTION,
                 "the connection was lost: Broken pipe");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_frame_is_a_little_endian_length_and_the_message),
        TEST(a_frame_may_come_a_byte_at_a_time),
        TEST(frames_that_come_together_are_told_apart),
        TEST(a_message_larger_than_the_socket_goes_in_parts_with_one_descriptor),
        TEST(descriptors_come_in_order_and_close_on_exec),
        TEST(closing_closes_descriptors_that_were_not_sent_or_taken),
        TEST(an_end_that_takes_no_descriptors_refuses_one),
        TEST(descriptors_that_are_never_taken_do_not_pile_up),
        TEST(a_length_past_the_limit_is_refused_at_once),
        TEST(a_length_alone_takes_no_memory),
        TEST(bytes_that_are_no_message_are_refused),
        TEST(whole_frames_are_read_before_a_close_is_reported),
        TEST(sending_to_a_closed_peer_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
