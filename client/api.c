#include "client/api.h"

#include "base/size.h"
#include "proto/gpufeed.pb-c.h"

#include <assert.h>
#include <string.h>

#define SAME_CODE(name)                                                       \
    static_assert((int)GF_ERROR_##name == (int)ERROR_##name &&                \
                      (int)GPUFEED__ERROR__CODE__##name == (int)ERROR_##name, \
                  "the header, the protocol and base/error.h agree")

SAME_CODE(INVALID);
SAME_CODE(NOT_FOUND);
SAME_CODE(PERMISSION);
SAME_CODE(DATA);
SAME_CODE(MEMORY);
SAME_CODE(EXISTS);
SAME_CODE(DEVICE);
SAME_CODE(CONNECTION);
SAME_CODE(VERSION);
SAME_CODE(SYSTEM);
SAME_CODE(INTERRUPTED);
SAME_CODE(HELD);
SAME_CODE(NO_VIEW);

/* A member that a later release put in padding would not change the size that tells of it. */
#define ENDS_WITH(type, member)                                                      \
    static_assert(offsetof(type, member) + sizeof((type){0}.member) == sizeof(type), \
                  "an options struct ends with no padding")

ENDS_WITH(gf_client_options, reconnect_seconds);
ENDS_WITH(gf_open_options, option_count);
ENDS_WITH(gf_publish_options, details); // NOLINT(bugprone-sizeof-expression): a pointer is meant
ENDS_WITH(gf_loader_options, num_samples);

struct error *last_error(void)
{
    static _Thread_local struct error error;
    return &error;
}

const char *gf_error_message(void)
{
    return last_error()->message;
}

const char *gf_version(void)
{
    return GPUFEED_VERSION;
}

bool options_read(void *options, size_t size, const void *given, struct error *error)
{
    memset(options, 0, size);
    if (!given) {
        return true;
    }
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t)) {
        return fail(error, ERROR_INVALID, "the options have no size; begin them with GF_OPTIONS");
    }
    for (size_t offset = size; offset < given_size; offset++) {
        if (((const unsigned char *)given)[offset]) {
            return fail(error, ERROR_VERSION, "an option is set that libgpufeed %s does not have",
                        GPUFEED_VERSION);
        }
    }
    memcpy(options, given, MIN(size, given_size));
    return true;
}
