/* The commands of the `gpufeed` program, one in each file. */
#pragma once

#include "base/error.h"

#include <gpufeed.h>

enum {
    FLAGS_MAX = 8
};

struct flag {
    const char *name;
    const char *value; /* what its value is called in the help, or NULL if it takes none */
    const char *help;
};

struct command {
    const char *name;
    const char *summary;
    struct flag flags[FLAGS_MAX]; /* beside --socket and --help, which all commands have */

    /* `values` has NULL for each flag that was not given. Returns the exit status. */
    int (*run)(const char *socket, const char *const values[FLAGS_MAX]);
};

enum {
    EXIT_USAGE = 2
};

extern const struct command command_serve;
extern const struct command command_status;
extern const struct command command_stop;

/* Connects to a daemon that is running. Otherwise it logs why not, and returns NULL. */
gf_client *command_connect(const char *socket);
