/* Turns rows of a group into jobs and launches them. */
#pragma once

#include "daemon/feed/group.h"

/*
 * Writes rows `first` to `end` of every field to their slots, and returns when they are there. It
 * runs on a thread of the device's pool, and only reads the group. Once that is abandoned, it
 * begins no more rounds.
 */
MUST_CHECK bool render_rows(const struct group *group, uint64_t first, uint64_t end,
                            const _Atomic bool *is_abandoned, unsigned thread, struct error *error);
