/*
 * Plays a script to the real server, through its socket. The server's loop turns on this thread,
 * so it is known when the server has done all that it will. By then it must owe no reply, and once
 * the clients have gone it must hold no memory and no descriptor.
 */
#include "base/memory.h"
#include "daemon/server/peer.h"
#include "daemon/server/server.h"
#include "proto/messages.h"
#include "tests/fuzz/descriptors.h"
#include "tests/fuzz/folder.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/script.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#define BUDGET_BYTES (16 * MIB)

enum {
    CONNECTIONS = 6,
    SLOTS_REMEMBERED = 16,
    /* A turn may start to watch a socket, or close one, of which only the next has news. */
    QUIET_TURNS = 2,
    PAUSE_MILLISECONDS_MAX = 50,
};

struct connection {
    struct channel channel;
    uint64_t token;
    uint64_t published_id;
    uint32_t slots[SLOTS_REMEMBERED]; /* the first that it was lent */
    size_t slot_count;
    bool is_garbled;
};

uint64_t reply_kinds_seen;

static const char *folder;
static struct server *server;
static struct sockaddr_un address;
static struct connection connections[CONNECTIONS];

/* ---- Listening ---- */

static void note_slots(struct connection *connection, const Gpufeed__Group *group)
{
    for (size_t number = 0; number < group->n_batches; number++) {
        const Gpufeed__Batch *batch = group->batches[number];
        for (size_t index = 0; index < batch->n_arrays && connection->slot_count < SLOTS_REMEMBERED;
             index++) {
            connection->slots[connection->slot_count++] = batch->arrays[index]->slot;
        }
    }
}

static void note_reply(struct connection *connection, const Gpufeed__Reply *reply)
{
    reply_kinds_seen |= UINT64_C(1) << reply->kind_case;
    if (reply->kind_case == GPUFEED__REPLY__KIND_DATASET) {
        connection->token = reply->dataset->token;
        connection->published_id = reply->dataset->published_id;
    } else if (reply->kind_case == GPUFEED__REPLY__KIND_GROUP) {
        note_slots(connection, reply->group);
    } else if (reply->kind_case == GPUFEED__REPLY__KIND_ERROR) {
        EXPECT(reply->error->code && *reply->error->message);
    } else if (reply->kind_case == GPUFEED__REPLY__KIND_SEGMENT &&
               !reply->segment->classic_handle.len) {
        descriptors_keep(channel_take_descriptor(&connection->channel), "");
    } else if (reply->kind_case == GPUFEED__REPLY__KIND_KEEPSAKE) {
        descriptors_keep(channel_take_descriptor(&connection->channel), reply->keepsake->name);
    }
}

/* Whether anything came. */
static bool listen_to(struct connection *connection)
{
    for (bool heard = false;; heard = true) {
        struct error error;
        ProtobufCMessage *reply = NULL;
        enum flow flow = connection->channel.socket < 0
                             ? FLOW_BLOCKED
                             : channel_receive(&connection->channel, &gpufeed__reply__descriptor,
                                               &reply, &error);
        if (flow == FLOW_BLOCKED) {
            return heard;
        }
        if (flow == FLOW_FAILED) {
            EXPECT(error.code == ERROR_CONNECTION);
            channel_close(&connection->channel);
        } else {
            note_reply(connection, (const Gpufeed__Reply *)reply);
            protobuf_c_message_free_unpacked(reply, NULL);
        }
    }
}

/* A pool keeps the loop alive while it has tasks, and a fill pauses on a short timer. */
static void look_for_work(uv_handle_t *handle, void *has_work)
{
    const uv_timer_t *timer = handle->type == UV_TIMER ? (const uv_timer_t *)handle : NULL;
    bool pauses = timer && uv_is_active(handle) && !uv_timer_get_repeat(timer) &&
                  uv_timer_get_due_in(timer) <= PAUSE_MILLISECONDS_MAX;
    *(bool *)has_work |= pauses || (handle->type == UV_ASYNC && uv_has_ref(handle));
}

static void wait_for_quiet(void)
{
    struct pollfd events = {.fd = uv_backend_fd(&server->loop), .events = POLLIN};
    for (int quiet = 0; quiet < QUIET_TURNS;) {
        bool has_work = false;
        uv_run(&server->loop, UV_RUN_NOWAIT);
        uv_walk(&server->loop, look_for_work, &has_work);
        bool has_news = poll(&events, 1, has_work ? 1 : 0) != 0;
        for (size_t index = 0; index < CONNECTIONS; index++) {
            has_news |= listen_to(&connections[index]);
        }
        quiet = has_work || has_news ? 0 : quiet + 1;
    }
    const struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        EXPECT(!peer->busy);
    }
}

/* ---- Speaking ---- */

/* The daemon opens only absolute paths, so any text that could be one is put in the folder. */
static char *confine(char *text)
{
    if (*text != '/') {
        return text;
    }
    char *path = script_allocate(strlen(folder) + strlen(text) + 1);
    stpcpy(stpcpy(path, folder), text);
    for (char *dots = NULL; (dots = strstr(path, ".."));) {
        *dots = '_';
    }
    return path;
}

/* A script cannot know the daemon's numbers, so small ones stand for those that it was given. */
static void resolve_number(const struct connection *sender, const char *name, void *value)
{
    uint64_t *wide = value;
    uint32_t *narrow = value;
    if (!strcmp(name, "token") && *wide < CONNECTIONS) {
        *wide = connections[*wide].token;
    } else if (!strcmp(name, "published_id") && *wide && *wide < CONNECTIONS) {
        *wide = connections[*wide].published_id;
    } else if (!strcmp(name, "publisher") && !*narrow) {
        *narrow = getuid();
    } else if (!strcmp(name, "slots") && *narrow < sender->slot_count) {
        *narrow = sender->slots[*narrow];
    }
}

static void resolve(const struct connection *sender, ProtobufCMessage *message)
{
    for (unsigned number = 0; number < message->descriptor->n_fields; number++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[number];
        const struct values values = values_of(message, field);
        for (size_t index = 0; index < values.count; index++) {
            void *value = values.first + index * values.size;
            if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
                resolve(sender, *(ProtobufCMessage **)value);
            } else if (field->type == PROTOBUF_C_TYPE_STRING) {
                *(char **)value = confine(*(char **)value);
            } else {
                resolve_number(sender, field->name, value);
            }
        }
    }
}

static void send_request(struct connection *connection, const Gpufeed__Request *request,
                         int descriptor)
{
    struct error error;
    EXPECT(channel_queue(&connection->channel, &request->base, descriptor, &error));
    close(descriptor);
    if (channel_flush(&connection->channel, &error) != FLOW_DONE) {
        channel_close(&connection->channel);
    }
}

static void connect_anew(struct connection *connection, bool says_hello)
{
    channel_close(&connection->channel);
    connection->is_garbled = false;
    connection->slot_count = 0;
    connection->channel.socket = socket(AF_UNIX, SOCK_STREAM, 0);
    connection->channel.takes_descriptors = true;
    EXPECT(connect(connection->channel.socket, (struct sockaddr *)&address, sizeof address) == 0);
    if (says_hello) {
        Gpufeed__Hello hello = GPUFEED__HELLO__INIT;
        hello.newest_version = PROTOCOL_NEWEST;
        hello.wants_progress = true;
        send_request(connection, &REQUEST(HELLO, hello, &hello), -1);
    }
}

/* It has no slash, and no request follows it that could lend it one, so it names no file. */
static void send_garbage(struct connection *connection, ProtobufCBinaryData garbage)
{
    for (size_t index = 0; index < garbage.len; index++) {
        garbage.data[index] = garbage.data[index] == '/' ? '_' : garbage.data[index];
    }
    connection->is_garbled = true;
    (void)send(connection->channel.socket, garbage.data, garbage.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void take_step(const Fuzz__Step *step)
{
    struct connection *connection = &connections[step->connection % CONNECTIONS];
    bool is_garbage = step->action_case == FUZZ__STEP__ACTION_GARBAGE;
    if (connection->channel.socket < 0 || (connection->is_garbled && !is_garbage)) {
        connect_anew(connection, !step->skips_hello);
    }
    if (is_garbage) {
        send_garbage(connection, step->garbage);
    } else if (step->action_case != FUZZ__STEP__ACTION_REQUEST) {
        channel_close(&connection->channel);
    } else if (step->request->kind_case != GPUFEED__REQUEST__KIND_STOP) {
        resolve(connection, &step->request->base);
        send_request(connection, step->request, descriptors_make(step));
    }
    if (step->hurries) {
        uv_run(&server->loop, UV_RUN_NOWAIT);
    } else {
        wait_for_quiet();
    }
}

/* ---- The server ---- */

static void stop_server(void)
{
    server_stop(server, true);
    server_run(server);
    server_destroy(server);
    folder_remove();
}

static void start_server(void)
{
    struct error error;
    const struct amount budget = {.bytes = BUDGET_BYTES};
    /* The server would speak to whatever service manager the fuzzer runs under. */
    unsetenv("NOTIFY_SOCKET");
    folder = folder_create();
    EXPECT(address_from_path(&address, confine("/socket"), &error));
    struct server_options options = {.address = address, .devices = {budget, budget, .threads = 2}};
    spool_folder_open(&options.cache_folder, folder, budget);
    server = server_create(&options, &error);
    EXPECT(server);
    /* A real driver would keep descriptors, and is no place for experiments. */
    EXPECT(server->devices->count == 1 || getenv("GPUFEED_SIMULATED_GPUS"));
    for (size_t index = 0; index < CONNECTIONS; index++) {
        connections[index].channel.socket = -1;
    }
    atexit(stop_server);
}

static void clear_server(void)
{
    for (size_t index = 0; index < CONNECTIONS; index++) {
        channel_close(&connections[index].channel);
        connections[index] = (struct connection){.channel.socket = -1};
    }
    descriptors_forget();
    wait_for_quiet();
    cache_clear(&server->cache);
    wait_for_quiet();

    EXPECT(!server->peers && !server->cache.datasets && !server->cache.tables);
    EXPECT(!server->cache.folder.ledger.used);
    for (size_t index = 0; index < server->devices->count; index++) {
        EXPECT(!server->devices->all[index]->ledger.used);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!server) {
        start_server();
    }
    size_t descriptors = descriptors_count();
    const Fuzz__Script *script = script_unpack(bytes, size);
    for (size_t index = 0; index < script->n_steps; index++) {
        take_step(script->steps[index]);
    }
    clear_server();
    script_forget();
    EXPECT(descriptors_count() == descriptors);
    return 0;
}
