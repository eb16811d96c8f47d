/* From the words after a command's name to its invocation, and the help that describes them. */
#pragma once

#include "daemon/cli/command.h"

/* It points into the words, which end with a NULL as main's do. Finalize it either way. */
MUST_CHECK bool invocation_parse(struct invocation *invocation, const struct command *command,
                                 char *const *words, size_t count, struct error *error);
void invocation_finalize(struct invocation *invocation);

bool asks_for_help(const char *word);
void command_print_help(const struct command *command);
