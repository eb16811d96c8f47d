/* How far some long work has got. */
#pragma once

#include <stdint.h>

struct progress {
    const char *activity; /* such as "unpacking" */
    const char *subject;  /* a path or a name */
    const char *unit;     /* "bytes", "files" or "samples" */
    uint64_t done;
    uint64_t total; /* 0 if it is not known */
};
