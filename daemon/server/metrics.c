#include "daemon/server/metrics.h"

#include "base/memory.h"
#include "daemon/server/prometheus.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

/* A connection, which serves one request. */
struct scrape {
    uv_tcp_t socket;
    uv_write_t write;
    bool is_taken; /* until its socket has closed */
    uint64_t number;
    uint64_t deadline;
    char *response;
    size_t received;
    char request[METRICS_REQUEST_BYTES_MAX + 1];
};

struct metrics {
    uv_tcp_t listener;
    uv_timer_t timer; /* for the oldest scrape */
    size_t handle_count;
    bool has_caller; /* who is not accepted yet; libuv takes no other meanwhile */
    uint64_t accepted;

    status_source *source;
    void *context;
    char *page;
    uint64_t page_expiry;

    struct scrape scrapes[METRICS_CONNECTIONS_MAX];
};

static void admit(struct metrics *metrics);
static void watch_oldest(struct metrics *metrics);

static void forget_handle(uv_handle_t *handle)
{
    struct metrics *metrics = handle->data;
    if (!--metrics->handle_count) {
        free(metrics->page);
        free(metrics);
    }
}

static void forget_scrape(uv_handle_t *handle)
{
    struct metrics *metrics = handle->data;
    struct scrape *scrape = CONTAINER_OF(handle, struct scrape, socket);
    free(scrape->response);
    scrape->is_taken = false;
    if (metrics->has_caller) {
        admit(metrics);
    }
    forget_handle(handle);
}

static bool is_open(const struct scrape *scrape)
{
    return scrape->is_taken && !uv_is_closing((const uv_handle_t *)&scrape->socket);
}

static void hang_up(struct scrape *scrape)
{
    if (is_open(scrape)) {
        uv_close((uv_handle_t *)&scrape->socket, forget_scrape);
        watch_oldest(scrape->socket.data);
    }
}

static struct scrape *find_oldest(struct metrics *metrics)
{
    struct scrape *oldest = NULL;
    for (size_t index = 0; index < COUNT_OF(metrics->scrapes); index++) {
        struct scrape *scrape = &metrics->scrapes[index];
        if (is_open(scrape) && (!oldest || scrape->number < oldest->number)) {
            oldest = scrape;
        }
    }
    return oldest;
}

static void hang_up_on_oldest(uv_timer_t *timer)
{
    struct scrape *oldest = find_oldest(timer->data);
    if (oldest) {
        hang_up(oldest);
    }
}

static void watch_oldest(struct metrics *metrics)
{
    const struct scrape *oldest = find_oldest(metrics);
    uint64_t now = uv_now(metrics->timer.loop);
    if (oldest) {
        uv_timer_start(&metrics->timer, hang_up_on_oldest,
                       oldest->deadline > now ? oldest->deadline - now : 0, 0);
    } else {
        uv_timer_stop(&metrics->timer);
    }
}

static const char *current_page(struct metrics *metrics)
{
    uint64_t now = uv_now(metrics->timer.loop);
    if (!metrics->page || now >= metrics->page_expiry) {
        json_t *status = metrics->source(metrics->context);
        free(metrics->page);
        metrics->page = prometheus_text(status);
        metrics->page_expiry = now + METRICS_PAGE_MILLISECONDS;
        json_decref(status);
    }
    return metrics->page;
}

static void on_written(uv_write_t *write, int status)
{
    hang_up(CONTAINER_OF(write, struct scrape, write));
}

static bool begins_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static void respond(struct scrape *scrape, const char *status, const char *body)
{
    uv_stream_t *stream = (uv_stream_t *)&scrape->socket;
    uv_read_stop(stream);

    struct error ignored;
    scrape->response =
        format_text(&ignored,
                    "HTTP/1.1 %s\r\n"
                    "Content-Type: " PROMETHEUS_CONTENT_TYPE "\r\n"
                    "Content-Length: %zu\r\n"
                    "X-Content-Type-Options: nosniff\r\n"
                    "Allow: GET, HEAD\r\n"
                    "Connection: close\r\n\r\n%s",
                    status, strlen(body), begins_with(scrape->request, "HEAD ") ? "" : body);
    const uv_buf_t buffer = {scrape->response, scrape->response ? strlen(scrape->response) : 0};
    if (!buffer.base || uv_write(&scrape->write, stream, &buffer, 1, on_written) < 0) {
        hang_up(scrape);
    }
}

static void answer(struct scrape *scrape)
{
    const char *request = scrape->request;
    const char *target = request + strcspn(request, " \r\n");
    const char *version = target + strcspn(target + 1, " \r\n") + 1;
    if (*target != ' ' || !begins_with(version, " HTTP/1.")) {
        respond(scrape, "400 Bad Request", "This is not HTTP/1.\n");
    } else if (!begins_with(request, "GET ") && !begins_with(request, "HEAD ")) {
        respond(scrape, "405 Method Not Allowed", "Use GET.\n");
    } else if (!begins_with(target, " /metrics ") && !begins_with(target, " /metrics?")) {
        respond(scrape, "404 Not Found", "The metrics are at /metrics.\n");
    } else {
        const char *page = current_page(scrape->socket.data);
        respond(scrape, page ? "200 OK" : "503 Service Unavailable",
                page ? page : "The daemon is out of memory.\n");
    }
}

static void offer_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    struct scrape *scrape = CONTAINER_OF(handle, struct scrape, socket);
    buffer->base = scrape->request + scrape->received;
    buffer->len = METRICS_REQUEST_BYTES_MAX - scrape->received;
}

static void on_read(uv_stream_t *stream, ssize_t length, const uv_buf_t *buffer)
{
    struct scrape *scrape = CONTAINER_OF(stream, struct scrape, socket);
    if (length < 0) {
        hang_up(scrape);
        return;
    }
    scrape->received += (size_t)length;
    const char *request = scrape->request;
    if (strlen(request) < scrape->received) {
        respond(scrape, "400 Bad Request", "This is not HTTP/1.\n");
    } else if (strstr(request, "\n\r\n") || strstr(request, "\n\n")) {
        answer(scrape);
    } else if (scrape->received == METRICS_REQUEST_BYTES_MAX) {
        respond(scrape, "431 Request Header Fields Too Large", "The request is too large.\n");
    }
}

static void accept_into(struct metrics *metrics, struct scrape *scrape)
{
    uv_loop_t *loop = metrics->listener.loop;
    *scrape = (struct scrape){
        .is_taken = true,
        .number = metrics->accepted++,
        .deadline = uv_now(loop) + METRICS_CONNECTION_MILLISECONDS,
    };
    uv_tcp_init(loop, &scrape->socket);
    scrape->socket.data = metrics;
    metrics->handle_count++;
    metrics->has_caller = false;

    uv_stream_t *stream = (uv_stream_t *)&scrape->socket;
    if (uv_accept((uv_stream_t *)&metrics->listener, stream) < 0 ||
        uv_read_start(stream, offer_buffer, on_read) < 0) {
        hang_up(scrape);
    }
    watch_oldest(metrics);
}

static void admit(struct metrics *metrics)
{
    for (size_t index = 0; index < COUNT_OF(metrics->scrapes); index++) {
        if (!metrics->scrapes[index].is_taken) {
            accept_into(metrics, &metrics->scrapes[index]);
            return;
        }
    }
    /* If the newcomer were refused, connections that say nothing could shut everybody out. */
    metrics->has_caller = true;
    hang_up_on_oldest(&metrics->timer);
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0) {
        admit(listener->data);
    }
}

static void explain_failure(const struct sockaddr *address, int result, struct error *error)
{
    char host[INET6_ADDRSTRLEN] = "";
    char port[sizeof "65535"] = "";
    socklen_t length =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    getnameinfo(address, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    error_set_system(error, -result, "cannot serve metrics on port %s of %s", port, host);
}

struct metrics *metrics_create(uv_loop_t *loop, const struct sockaddr *address,
                               status_source *source, void *context, struct error *error)
{
    struct metrics *metrics = allocate(1, sizeof *metrics, error);
    if (!metrics) {
        return NULL;
    }
    metrics->source = source;
    metrics->context = context;
    uv_tcp_init(loop, &metrics->listener);
    uv_timer_init(loop, &metrics->timer);
    metrics->listener.data = metrics;
    metrics->timer.data = metrics;
    metrics->handle_count = 2;

    int result = uv_tcp_bind(&metrics->listener, address, 0);
    if (result == 0) {
        result = uv_listen((uv_stream_t *)&metrics->listener, SOMAXCONN, on_connection);
    }
    if (result < 0) {
        explain_failure(address, result, error);
        metrics_destroy(metrics);
        return NULL;
    }
    return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics) {
        return;
    }
    metrics->has_caller = false;
    for (size_t index = 0; index < COUNT_OF(metrics->scrapes); index++) {
        hang_up(&metrics->scrapes[index]);
    }
    uv_close((uv_handle_t *)&metrics->listener, forget_handle);
    uv_close((uv_handle_t *)&metrics->timer, forget_handle);
}
