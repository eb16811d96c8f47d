/*
 * A spool is a file of the daemon's own, for data that was unpacked. It has no name, so it goes
 * with its last descriptor, and there is never a stale one. All of this blocks.
 */
#pragma once

#include "base/size.h"
#include "daemon/core/keeper.h"
#include "daemon/core/ledger.h"

#include <limits.h>

/* The cache folder. */
struct spool_folder {
    char path[PATH_MAX];
    struct ledger ledger;
    struct error problem; /* an error only for whoever needs the folder */
};

/* Makes the folder if it is missing. NULL is this user's. A share is of its file system. */
void spool_folder_open(struct spool_folder *folder, const char *path, struct amount budget);

struct spool {
    int descriptor;
    uint64_t bytes;
    struct ledger *ledger;
};

MUST_CHECK struct spool *spool_create(struct spool_folder *folder, uint64_t bytes,
                                      struct error *error);

/* One that an earlier daemon filled. On success the keepsake is taken. */
MUST_CHECK struct spool *spool_adopt(struct spool_folder *folder, struct keepsake *keepsake,
                                     uint64_t bytes, struct error *error);

/* One in memory, for a step on the way. */
MUST_CHECK struct spool *spool_create_in_memory(struct ledger *host, uint64_t bytes,
                                                struct error *error);

/* Charges for more at its end. */
MUST_CHECK bool spool_extend(struct spool *spool, uint64_t bytes, struct error *error);

MUST_CHECK bool spool_write(const struct spool *spool, uint64_t offset, const uint8_t *data,
                            uint64_t bytes, struct error *error);

void spool_destroy(struct spool *spool);
