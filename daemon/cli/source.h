/* A command's SOURCE and --option, as the arguments of gf_dataset_open. */
#pragma once

#include "daemon/cli/command.h"

#include <glob.h>
#include <gpufeed.h>

#define OPTION_FLAG                                                                 \
    {                                                                               \
        "option", "KEY=VALUE",                                                      \
            "as in Python's open, such as fields=x,y or mode=gray; may be repeated" \
    }

struct source_arguments {
    const char *source;
    gf_open_options options;
    const char *device;

    char *texts;
    glob_t matches;
};

/* Logs why not, if it cannot. Finalize it either way. */
MUST_CHECK bool source_arguments_parse(struct source_arguments *arguments,
                                       const struct invocation *invocation);
void source_arguments_finalize(struct source_arguments *arguments);
