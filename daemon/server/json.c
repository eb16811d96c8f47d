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

void json_reply(struct peer *peer, Gpufeed__Reply__KindCase kind, json_t *value)
{
    char *json = json_dumps(value, JSON_INDENT(2));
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
