/* The whole terminal, for a view that is drawn again and again. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <termios.h>

struct terminal {
    int signals;
    int keys; /* -1 if there is no keyboard */
    struct termios settings;
    size_t width;
    size_t height;
    bool must_redraw; /* the caller clears it */
    bool must_leave;
};

/* Standard output must be a terminal. Signals that would end the program now set `must_leave`. */
MUST_CHECK bool terminal_open(struct terminal *terminal, struct error *error);
void terminal_close(struct terminal *terminal);

/* Returns after a key, a signal or that long. */
void terminal_wait(struct terminal *terminal, int milliseconds);

/* Replaces what is shown with as many of the lines as there is room for. */
void terminal_show(const struct terminal *terminal, const char *lines);
