#include "daemon/server/metrics.h"

#include "tests/unit/loop_fixture.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define REQUEST "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"

static const char sample_status[] =
    "{\"uptime\": 1.5, \"connections\": 3, \"keeps_cache\": true,"
    " \"memory\": {\"host\": {\"used\": 1, \"budget\": 9007199254740993},"
    "              \"folder\": {\"used\": 0, \"budget\": 0},"
    "              \"devices\": [{\"uuid\": \"GPU-1\", \"used\": 5, \"budget\": 6}]},"
    " \"datasets\": [{\"name\": \"a\", \"user\": null, \"host_bytes\": 10},"
    "                {\"name\": \"a\", \"user\": 7, \"host_bytes\": 11},"
    "                {\"name\": \"a\", \"user\": null, \"host_bytes\": 12},"
    "                {\"name\": \"\\\"} 1\\n\\\\\u00e9\", \"bytes_read\": 13}],"
    " \"loaders\": [{\"id\": 4, \"pid\": 99, \"user\": 7, \"dataset\": \"a\", \"device\": \"cpu\","
    "                \"waited_for\": {\"reading\": 0.25}}]}";

static struct sockaddr_in address;
static struct metrics *metrics;
static json_t *status;
static size_t times_asked;
static char response[16 * MIB];

static json_t *give_status(void *context)
{
    times_asked++;
    return json_incref(status);
}

static struct metrics *create(void)
{
    return metrics_create(&loop, (struct sockaddr *)&address, give_status, NULL, &error);
}

static void find_address(uv_handle_t *handle, void *context)
{
    int length = sizeof address;
    if (handle->type == UV_TCP) {
        uv_tcp_getsockname((uv_tcp_t *)handle, (struct sockaddr *)&address, &length);
    }
}

static int set_up(void **state)
{
    open_loop();
    status = json_loads(sample_status, 0, NULL);
    times_asked = 0;
    uv_ip4_addr("127.0.0.1", 0, &address);
    assert_succeeds(metrics = create());
    uv_walk(&loop, find_address, NULL);
    return 0;
}

static int tear_down(void **state)
{
    metrics_destroy(metrics);
    json_decref(status);
    close_loop();
    return 0;
}

static int call(const char *bytes, size_t length)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(write(client, bytes, length), length);
    uv_run(&loop, UV_RUN_NOWAIT);
    return client;
}

/* Runs the loop until it hangs up. */
static const char *listen_to(int client)
{
    size_t used = 0;
    for (;;) {
        uv_run(&loop, UV_RUN_NOWAIT);
        ssize_t length = recv(client, response + used, sizeof response - 1 - used, MSG_DONTWAIT);
        if (length > 0) {
            used += (size_t)length;
        } else if (length == 0 || errno != EAGAIN) {
            break;
        }
    }
    close(client);
    response[used] = '\0';
    return response;
}

static const char *ask(const char *request)
{
    return listen_to(call(request, strlen(request)));
}

static bool is_connected(int client)
{
    return recv(client, response, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

#define assert_status(text, code) assert_memory_equal(text, "HTTP/1.1 " #code, 12)
#define assert_line(line) assert_non_null(strstr(response, "\n" line "\n"))

static void the_status_becomes_series(void **state)
{
    assert_status(ask(REQUEST), 200);
    assert_line("# TYPE gpufeed_uptime_seconds gauge\ngpufeed_uptime_seconds 1.500000");
    assert_line("gpufeed_connections 3");
    assert_line("gpufeed_keeps_cache 1");
    assert_line("gpufeed_memory_used_bytes{tier=\"gpu\",device=\"GPU-1\"} 5");
    assert_line("gpufeed_memory_budget_bytes{tier=\"host\"} 9007199254740993");
    assert_line("# TYPE gpufeed_loader_wait_seconds_total counter\n"
                "gpufeed_loader_wait_seconds_total{loader=\"4\",pid=\"99\",user=\"7\","
                "dataset=\"a\",device=\"cpu\",cause=\"reading\"} 0.250000");

    const char *length = strstr(response, "Content-Length: ") + strlen("Content-Length: ");
    assert_int_equal(strtoul(length, NULL, 10), strlen(strstr(response, "\r\n\r\n") + 4));
}

static void names_stay_text_and_series_stay_apart(void **state)
{
    ask(REQUEST);
    assert_line("gpufeed_dataset_read_bytes_total{dataset=\"\\\"} 1\\n\\\\\u00e9\"} 13");
    assert_line("gpufeed_dataset_cached_bytes{dataset=\"a\",tier=\"host\"} 10");
    assert_line("gpufeed_dataset_cached_bytes{dataset=\"a\",user=\"7\",tier=\"host\"} 11");
    assert_line("gpufeed_dataset_cached_bytes{dataset=\"a\",copy=\"2\",tier=\"host\"} 12");
}

static void each_request_gets_its_status(void **state)
{
    assert_status(ask("GET /metrics?name=a HTTP/1.0\n\n"), 200);
    assert_status(ask("GET / HTTP/1.1\r\n\r\n"), 404);
    assert_status(ask("GET /metricsa HTTP/1.1\r\n\r\n"), 404);
    assert_status(ask("POST /metrics HTTP/1.1\r\n\r\n"), 405);
    assert_status(ask("GET /metrics\r\n\r\n"), 400);
    assert_status(ask("\n\n"), 400);
    assert_status(listen_to(call("\x16\x03\x01\x00", 4)), 400);

    assert_status(ask("HEAD /metrics HTTP/1.1\r\n\r\n"), 200);
    assert_string_equal(strstr(response, "\r\n\r\n"), "\r\n\r\n");
}

static void a_request_may_come_in_pieces_up_to_a_limit(void **state)
{
    int client = call("", 0);
    for (const char *next = REQUEST; *next; next++) {
        assert_true(is_connected(client));
        assert_int_equal(write(client, next, 1), 1);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    assert_status(listen_to(client), 200);

    char request[METRICS_REQUEST_BYTES_MAX + 2];
    int padding = METRICS_REQUEST_BYTES_MAX - (int)strlen("GET /metrics HTTP/1.1\nA:\n\n");
    snprintf(request, sizeof request, "GET /metrics HTTP/1.1\nA:%*s\n\n", padding, "");
    assert_status(ask(request), 200);
    snprintf(request, sizeof request, "GET /metrics HTTP/1.1\nA:%*s\n\n", padding + 1, "");
    assert_status(ask(request), 431);
}

static void silent_clients_give_way_to_a_new_one(void **state)
{
    int silent[METRICS_CONNECTIONS_MAX];
    for (size_t index = 0; index < COUNT_OF(silent); index++) {
        silent[index] = call("GET", 3);
    }
    assert_status(ask(REQUEST), 200);
    assert_string_equal(listen_to(silent[0]), "");
    for (size_t index = 1; index < COUNT_OF(silent); index++) {
        assert_true(is_connected(silent[index]));
        close(silent[index]);
    }
}

static void hasten_timer(uv_handle_t *handle, void *context)
{
    if (handle->type == UV_TIMER) {
        uv_timer_t *timer = (uv_timer_t *)handle;
        assert_true(uv_is_active(handle));
        assert_in_range(uv_timer_get_due_in(timer), 1, METRICS_CONNECTION_MILLISECONDS);
        uv_timer_set_repeat(timer, 1);
        uv_timer_again(timer);
    }
}

static void a_slow_client_runs_out_of_time(void **state)
{
    int first = call("GET", 3);
    int second = call("GET", 3);
    uv_walk(&loop, hasten_timer, NULL);
    assert_string_equal(listen_to(first), "");
    assert_true(is_connected(second));
    uv_walk(&loop, hasten_timer, NULL);
    assert_string_equal(listen_to(second), "");
}

static void a_client_that_does_not_read_holds_up_nobody(void **state)
{
    memset(response, 'n', 12 * MIB);
    json_array_append_new(json_object_get(status, "datasets"),
                          json_pack("{ss% si}", "name", response, 12 * MIB, "samples", 1));
    int stalled = call(REQUEST, strlen(REQUEST));
    close(call(REQUEST, strlen(REQUEST)));
    assert_true(strlen(ask(REQUEST)) > 12 * MIB);

    metrics_destroy(metrics);
    metrics = NULL;
    assert_in_range(strlen(listen_to(stalled)), 1, 12 * MIB);
}

static void a_page_is_made_only_so_often(void **state)
{
    uint64_t start = uv_now(&loop);
    for (size_t count = 0; count < 50; count++) {
        assert_status(ask(REQUEST), 200);
    }
    assert_in_range(times_asked, 1, 1 + (uv_now(&loop) - start) / METRICS_PAGE_MILLISECONDS);

    json_object_set_new(status, "connections", json_integer(4));
    uv_sleep(METRICS_PAGE_MILLISECONDS + 20);
    ask(REQUEST);
    assert_line("gpufeed_connections 4");
}

static void a_want_of_memory_fails_one_request(void **state)
{
    json_t *kept = status;
    status = NULL;
    assert_status(ask(REQUEST), 503);
    status = kept;
    assert_status(ask(REQUEST), 200);
}

static void the_address_is_taken_until_destruction(void **state)
{
    char message[100];
    snprintf(message, sizeof message,
             "cannot serve metrics on port %u of 127.0.0.1: Address already in use",
             ntohs(address.sin_port));
    assert_fails(create(), ERROR_SYSTEM, message);

    assert_status(ask(REQUEST), 200);
    metrics_destroy(metrics);
    assert_succeeds(metrics = create());
    assert_status(ask(REQUEST), 200);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_status_becomes_series, set_up, tear_down),
        cmocka_unit_test_setup_teardown(names_stay_text_and_series_stay_apart, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_request_gets_its_status, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_request_may_come_in_pieces_up_to_a_limit, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(silent_clients_give_way_to_a_new_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_slow_client_runs_out_of_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_client_that_does_not_read_holds_up_nobody, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_page_is_made_only_so_often, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_want_of_memory_fails_one_request, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_address_is_taken_until_destruction, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
