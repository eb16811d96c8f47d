/*
 * From an earlier daemon's keepsakes to datasets. What is missing, half written, of another layout
 * or past today's budgets is left out, and published data is then left out whole.
 *
 * A dataset of files comes back without its list of them. It is idle until somebody opens the same
 * files unchanged, and then takes their catalog over; see cache_adopt.
 */
#pragma once

#include "daemon/cache/cache.h"

/* Before the loop runs. It closes what it cannot use, and has the keeper forget that. */
void restore_all(struct cache *cache, struct keepsake *keepsakes, size_t count);

/*
 * For a publisher's keepsakes, its record first, which are taken on no trust. It blocks, and runs
 * off the loop. Those that it does not take are the caller's to close.
 */
MUST_CHECK struct dataset *restore_offered(struct cache *cache, struct keepsake *keepsakes,
                                           size_t count, const struct identity *publisher,
                                           uint64_t bytes_max, struct error *error);

/* Puts what restore_offered made in the cache. It takes no name from what is there already. */
void restore_admit(struct cache *cache, struct dataset *dataset);
