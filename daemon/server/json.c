#include "daemon/server/json.h"

#include "base/text.h"
#include "proto/messages.h"

#include <limits.h>
#include <stdlib.h>

json_t *json_text(const char *raw)
{
    char printable[4 * PATH_MAX];
    text_printable(printable, sizeof printable, raw);
    return json_string(printable);
}

json_t *json_with(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) < 0) {
        json_decref(list);
        return NULL;
    }
    return list;
}

/* Not json_dumps, which leaves out part of a key if its buffer cannot grow just then. */
static char *dump(const json_t *value)
{
    size_t size = json_dumpb(value, NULL, 0, JSON_INDENT(2));
    char *json = size ? calloc(size + 1, 1) : NULL;
    if (json && json_dumpb(value, json, size, JSON_INDENT(2)) != size) {
        free(json);
        return NULL;
    }
    return json;
}

void json_reply(struct peer *peer, Gpufeed__Reply__KindCase kind, json_t *value)
{
    char *json = dump(value);
    if (!json) {
        peer_refuse(peer, &(struct error){ERROR_MEMORY, "out of memory"});
    } else if (kind == GPUFEED__REPLY__KIND_STATUS) {
        peer_reply(peer, &REPLY(STATUS, status, json));
    } else {
        peer_reply(peer, &REPLY(REPORT, report, json));
    }
    free(json);
    json_decref(value);
}
