/* Shorthand for building and reading messages. */
#pragma once

#include "base/error.h"
#include "proto/gpufeed.pb-c.h"

/* A request or reply of one kind, for example `&REPLY(ERROR, error, &message)`. */
#define REQUEST(KIND, member, value)                                                    \
    ((Gpufeed__Request){.base = PROTOBUF_C_MESSAGE_INIT(&gpufeed__request__descriptor), \
                        .kind_case = GPUFEED__REQUEST__KIND_##KIND,                     \
                        .member = (value)})
#define REPLY(KIND, member, value)                                                  \
    ((Gpufeed__Reply){.base = PROTOBUF_C_MESSAGE_INIT(&gpufeed__reply__descriptor), \
                      .kind_case = GPUFEED__REPLY__KIND_##KIND,                     \
                      .member = (value)})

/* The message points into `error`. */
static inline Gpufeed__Error error_to_wire(const struct error *error)
{
    Gpufeed__Error wire = GPUFEED__ERROR__INIT;
    wire.code = (Gpufeed__Error__Code)error->code;
    wire.message = (char *)error->message;
    return wire;
}

/* Returns false, like fail(). A code from a later release reads as ERROR_SYSTEM. */
static inline bool error_from_wire(struct error *error, const Gpufeed__Error *wire)
{
    enum error_code code = wire ? (enum error_code)wire->code : ERROR_NONE;
    bool is_known = code > ERROR_NONE && code <= ERROR_BUSY;
    return fail(error, is_known ? code : ERROR_SYSTEM, "%s", wire ? wire->message : "");
}

enum {
    DELAY_COUNT = GPUFEED__DELAY__MEMORY + 1,
    KEEPSAKES_MAX = 1024, /* of one published dataset */
};

/* A window that has been widened holds so many groups, to keep every stage of the daemon busy. */
enum {
    WIDE_WINDOW_GROUPS = 8
};
