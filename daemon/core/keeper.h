/*
 * A keeper holds descriptors for the next daemon, as systemd's descriptor store does. They come
 * back as keepsakes. cache/record.h says what they are and how they are named.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum {
    KEEPSAKE_NAME_SIZE = 64
};

struct keepsake {
    char name[KEEPSAKE_NAME_SIZE];
    int descriptor; /* -1 once it has been taken */
};

/* Any thread may call these, and they take effect in the order of the calls. */
struct keeper {
    void (*keep)(const char *name, int descriptor);
    void (*forget)(const char *name);
    _Atomic bool is_handing_over; /* the daemon is leaving, and what it destroys is to stay kept */
};

/* For something that is being destroyed. */
static inline void keeper_let_go(const struct keeper *keeper, const char *name)
{
    if (!keeper->is_handing_over) {
        keeper->forget(name);
    }
}
