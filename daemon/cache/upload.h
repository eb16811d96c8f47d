/*
 * An upload is data being published. It comes a piece at a time through a window that the client
 * maps, so the client never holds the cache itself, and publishing what is already there takes no
 * more memory than the window: those pieces are only hashed.
 */
#pragma once

#include "daemon/cache/cache.h"
#include "proto/gpufeed.pb-c.h"

struct upload;

/* Called on the loop when a step has ended. `error` is NULL if it succeeded. */
typedef void upload_callback(void *context, const struct error *error);

/* Checks the request, which may add `bytes_max`, and calls back when the window is ready. */
MUST_CHECK struct upload *upload_create(struct cache *cache, const Gpufeed__Publish *request,
                                        const struct identity *publisher, uint64_t bytes_max,
                                        upload_callback *callback, void *context,
                                        struct error *error);

/* At any time. There are no more callbacks. */
void upload_destroy(struct upload *upload);

/* What a user's uploads will have stored when they are complete. */
uint64_t uploads_bytes(const struct cache *cache, uid_t owner);

/* Otherwise it is only compared with what is there. */
bool upload_stores(const struct upload *upload);

const struct segment *upload_window(const struct upload *upload);

/* Where a second piece may be written while one is being taken. 0 if there is no such place. */
uint64_t upload_spare_offset(const struct upload *upload);
size_t upload_field_count(const struct upload *upload);
uint64_t upload_piece_rows(const struct upload *upload, size_t field);

/* Takes the next piece from the window, and calls back when its place may be written again. */
void upload_take_piece(struct upload *upload, bool is_in_spare);
bool upload_is_complete(const struct upload *upload);

/* For a complete upload, a reference to the published dataset. */
MUST_CHECK struct dataset *upload_commit(struct upload *upload, struct error *error);
