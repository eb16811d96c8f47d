#include "daemon/formats/stash.h"

bool stash_reserve(struct stash *stash, struct spool_folder *folder, uint64_t bytes,
                   uint64_t *offset, struct error *error)
{
    pthread_mutex_lock(&stash->mutex);
    if (!stash->spool) {
        stash->spool = spool_create(folder, 0, error);
    }
    *offset = stash->spool ? stash->spool->bytes : 0;
    bool is_reserved = stash->spool && spool_extend(stash->spool, bytes, error);
    pthread_mutex_unlock(&stash->mutex);
    return is_reserved ||
           fail_within(error, "its samples cannot be read singly, and must be unpacked to storage");
}
