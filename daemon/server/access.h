/* Who may do what with a dataset. Which files a user may open is for formats/guard.h. */
#pragma once

#include "daemon/server/config.h"
#include "daemon/server/peer.h"

static inline bool access_opens_files_for_others(const struct config *config)
{
    return config->root_count || config->dataset_count;
}

/* The entry whose path the dataset was opened at, or NULL. */
const struct configured_dataset *access_find_configured(const struct config *config,
                                                        const struct dataset *dataset);
const struct configured_dataset *access_find_name(const struct config *config, const char *name);

bool access_admits(const struct peer *peer, const struct configured_dataset *entry);

/* Whether it is in the peer's status. Published data may then be opened, too. */
bool access_may_see(const struct peer *peer, const struct dataset *dataset);

/* A view's descriptor could be mapped for writing. */
bool access_may_view(const struct peer *peer, const struct dataset *dataset);

bool access_may_drop(const struct peer *peer, const struct dataset *dataset);

/* Notes that the peer's user has opened these files. */
MUST_CHECK bool access_note_opener(const struct peer *peer, struct dataset *dataset,
                                   struct error *error);

/* Not a new reference. A token is good only for the user that it was given to. */
MUST_CHECK struct table *access_find_table(const struct peer *peer, uint64_t token,
                                           struct error *error);

/* Published data that the peer may have, by what it is rather than by who has the name now. */
struct dataset *access_find_published(const struct peer *peer, uid_t owner, const char *name,
                                      uint64_t published_id);

/* What another user has published under the name for this one. NULL with no error if nothing is. */
struct dataset *access_find_shared(const struct peer *peer, const char *name, struct error *error);
