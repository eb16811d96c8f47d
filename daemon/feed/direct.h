/*
 * The short way, for rows that are served as they are stored and that the device has. Their
 * addresses follow from their numbers, so nothing is sought or planned for each, which for a short
 * row would cost several times its copy.
 */
#pragma once

#include "daemon/feed/group.h"

/* On the loop. Eviction cannot undo it while a fetch from this turn or an earlier one lives. */
bool direct_suits(const struct group *group);

/*
 * Where only the chunks are lacking: sets the group's envoys, which are a row of each, and counts
 * them. 0 if they would be nearly as many as the rows, or if the device may not take the chunks.
 */
size_t direct_choose_envoys(struct group *group);

/* Queues one copy for each batch, from `*first` on, while their rows are in stored order. */
MUST_CHECK bool direct_copy_runs(const struct group *group, size_t field, uint64_t *first,
                                 uint64_t end, struct error *error);

/* Adds a job to the gather for each of these rows. */
void direct_add_jobs(const struct group *group, size_t field, uint64_t first, uint64_t end,
                     struct launch *gather);
