/* The commands of the `gpufeed` program, one in each file. */
#pragma once

#include "base/error.h"

#include <stddef.h>

enum {
    FLAGS_MAX = 12
};

struct flag {
    const char *name;
    const char *value; /* what its value is called in the help, or NULL if it takes none */
    const char *help;  /* NULL if only gpufeed itself passes it */
};

struct invocation {
    const char *socket;
    const char *values[FLAGS_MAX]; /* NULL for each flag that was not given */
    const char **operands;
    size_t operand_count;
    const char **options; /* each value of --option, which alone may be repeated */
    size_t option_count;
    bool wants_help;
};

struct command {
    const char *name;
    const char *summary;
    const char *operands; /* as the help names them, with "..." if there may be several; or NULL */
    struct flag flags[FLAGS_MAX]; /* beside --socket and --help, which all commands have */

    /* Returns the exit status. */
    int (*run)(const struct invocation *invocation);
};

enum {
    EXIT_USAGE = 2
};

extern const struct command command_serve;
extern const struct command command_status;
extern const struct command command_top;
extern const struct command command_inspect;
extern const struct command command_load;
extern const struct command command_drop;
extern const struct command command_stop;
extern const struct command command_doctor;
