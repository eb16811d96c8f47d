/* Reports as JSON. A NULL part makes a NULL whole, so a want of memory is noticed at the end. */
#pragma once

#include "daemon/server/peer.h"

#include <jansson.h>

/* Any bytes, made printable. */
json_t *json_text(const char *raw);

/* Takes the item, and on failure the list too. */
json_t *json_with(json_t *list, json_t *item);

/* Ends a request with the value, which it takes, as a reply of the kind STATUS or REPORT. */
void json_reply(struct peer *peer, Gpufeed__Reply__KindCase kind, json_t *value);
