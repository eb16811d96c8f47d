#include "base/log.h"
#include "base/size.h"
#include "daemon/cli/command.h"
#include "daemon/cli/dashboard.h"
#include "daemon/cli/probe.h"
#include "daemon/cli/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

enum {
    INTERVAL,
    COUNT,
};

enum {
    PLAIN_WIDTH = 160,
    TABLE_ROWS_MIN = 2,
};

#define INTERVAL_MIN 0.05
#define INTERVAL_MAX 3600.0

struct top {
    unsigned milliseconds;
    uint64_t count; /* of frames, or 0 for no end */
    struct probe probe;

    json_t *before;
    json_t *now;          /* NULL while the daemon is away */
    struct error absence; /* and why */
};

static bool parse_interval(const char *text, unsigned *milliseconds, struct error *error)
{
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= INTERVAL_MIN && seconds <= INTERVAL_MAX)) {
        return fail(error, ERROR_INVALID,
                    "--interval: '%s' is not a number of seconds from %g to %g", text, INTERVAL_MIN,
                    INTERVAL_MAX);
    }
    *milliseconds = (unsigned)(seconds * 1000);
    return true;
}

static bool parse_count(const char *text, uint64_t *count, struct error *error)
{
    return count_parse(text, 0, UINT32_MAX, count, error) || fail_within(error, "--count");
}

static void sample(struct top *top)
{
    json_decref(top->before);
    top->before = top->now;
    top->now = probe_status(&top->probe, &top->absence);
}

/* Free the text. `page` gives the width, and gets the number of lines. */
static char *write_frame(const struct top *top, const struct activity *activity, size_t rows,
                         struct page *page, struct error *error)
{
    char *text = NULL;
    size_t length = 0;
    *page = (struct page){.stream = open_memstream(&text, &length), .width = page->width};
    if (!page->stream) {
        error_set_system(error, errno, "cannot draw");
        return NULL;
    }
    if (top->now) {
        dashboard_write(page, activity, rows);
    } else {
        page_paragraph(page, "Waiting for the daemon: %s", top->absence.message);
    }
    if (fclose(page->stream) != 0 || !text) {
        error_set_system(error, ENOMEM, "cannot draw");
        free(text);
        return NULL;
    }
    return text;
}

/* The frame with the longest tables that fit. */
static char *compose(const struct top *top, size_t width, size_t height, struct error *error)
{
    struct activity activity;
    struct page page = {.width = width};
    char *text = NULL;
    if (activity_measure(&activity, top->before, top->now, error)) {
        size_t rows = MAX(height, TABLE_ROWS_MIN);
        text = write_frame(top, &activity, rows, &page, error);
        while (text && page.line_count > height && rows > TABLE_ROWS_MIN) {
            free(text);
            text = write_frame(top, &activity, --rows, &page, error);
        }
    }
    activity_destroy(&activity);
    return text;
}

static bool print_frame(const struct top *top, size_t width, struct error *error)
{
    char *text = compose(top, width, SIZE_MAX, error);
    bool was_printed = text && ((fputs(text, stdout) >= 0 && fflush(stdout) == 0) ||
                                fail_system(error, errno, "cannot write"));
    free(text);
    return was_printed;
}

static bool run_plain(struct top *top, struct error *error)
{
    for (uint64_t frame = 0; !top->count || frame < top->count; frame++) {
        uv_sleep(top->milliseconds);
        sample(top);
        fputs(frame ? "\n" : "", stdout);
        if (!print_frame(top, PLAIN_WIDTH, error)) {
            return false;
        }
    }
    return top->now || fail(error, top->absence.code, "%s", top->absence.message);
}

static bool user_leaves(void *context)
{
    struct terminal *terminal = context;
    terminal_wait(terminal, 0);
    return terminal->must_leave;
}

/* Shows the latest frame for one interval. */
static bool display(const struct top *top, struct terminal *terminal, struct error *error)
{
    const uint64_t million = 1000000;
    uint64_t deadline = uv_hrtime() + top->milliseconds * million;
    terminal->must_redraw = true;
    for (uint64_t now = uv_hrtime(); now < deadline && !terminal->must_leave; now = uv_hrtime()) {
        if (terminal->must_redraw) {
            char *text = compose(top, terminal->width, terminal->height, error);
            if (!text) {
                return false;
            }
            terminal_show(terminal, text);
            terminal->must_redraw = false;
            free(text);
        }
        terminal_wait(terminal, (int)divide_up(deadline - now, million));
    }
    return true;
}

static bool run_live(struct top *top, struct error *error)
{
    struct terminal terminal;
    if (!terminal_open(&terminal, error)) {
        return false;
    }
    top->probe.gives_up = user_leaves;
    top->probe.context = &terminal;
    bool is_well = true;
    for (uint64_t frame = 0; !top->count || frame < top->count; frame++) {
        is_well = display(top, &terminal, error);
        if (!is_well || terminal.must_leave) {
            break;
        }
        sample(top);
    }
    top->probe = (struct probe){0};
    terminal_close(&terminal);

    /* The last frame of a count stays to be read. */
    return is_well && (terminal.must_leave || print_frame(top, terminal.width, error));
}

static int run_top(const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    bool is_live = isatty(STDOUT_FILENO);
    struct top top = {.milliseconds = 1000, .count = !is_live, .probe.socket = invocation->socket};
    struct error error;
    if ((values[INTERVAL] && !parse_interval(values[INTERVAL], &top.milliseconds, &error)) ||
        (values[COUNT] && !parse_count(values[COUNT], &top.count, &error))) {
        log_error("%s", error.message);
        return EXIT_USAGE;
    }
    top.now = probe_status(&top.probe, &error);
    bool has_run = top.now && (is_live ? run_live(&top, &error) : run_plain(&top, &error));
    if (!has_run) {
        log_error("%s", error.message);
    }
    json_decref(top.before);
    json_decref(top.now);
    return has_run ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_top = {
    .name = "top",
    .summary = "Watch whether trainers wait for data, and why. Press q to leave.",
    .flags =
        {
            [INTERVAL] = {"interval", "SECONDS", "between frames (default: 1)"},
            [COUNT] = {"count", "N",
                       "leave after so many, or 0 for never (default: 0 on a terminal, else 1)"},
        },
    .run = run_top,
};
