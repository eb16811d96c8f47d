/* The checks of `gpufeed doctor`. Each prints a line for what it finds, and how to mend a fault. */
#pragma once

#include "base/error.h"

enum finding {
    FINDING_OK,
    FINDING_NOTE,
    FINDING_WARNING, /* gpufeed works, but not as well as it could */
    FINDING_FAULT,
};

struct checkup {
    bool has_fault;
};

void checkup_report(struct checkup *checkup, enum finding finding, const char *subject,
                    const char *format, ...) PRINTF_LIKE(4);

void checkup_gpus(struct checkup *checkup);
void checkup_system(struct checkup *checkup);

/* `socket` is the one that was named, or NULL. */
void checkup_socket(struct checkup *checkup, const char *socket);
