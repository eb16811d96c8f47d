#include "base/text.h"
#include "daemon/cli/checkup.h"
#include "daemon/cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void checkup_report(struct checkup *checkup, enum finding finding, const char *subject,
                    const char *format, ...)
{
    static const char *const words[] = {
        [FINDING_OK] = "ok",
        [FINDING_NOTE] = "note",
        [FINDING_WARNING] = "warning",
        [FINDING_FAULT] = "FAULT",
    };
    char raw[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    char line[sizeof raw];
    text_printable(line, sizeof line, raw);
    printf("%-8s %s: %s\n", words[finding], subject, line);
    /* A sick driver may hang the next check. */
    fflush(stdout);
    checkup->has_fault |= finding == FINDING_FAULT;
}

static int examine(const struct invocation *invocation)
{
    struct checkup checkup = {0};
    checkup_gpus(&checkup);
    checkup_system(&checkup);
    checkup_socket(&checkup, invocation->socket);
    return checkup.has_fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check the driver, io_uring, limits and socket, and say how to mend each.",
    .run = examine,
};
