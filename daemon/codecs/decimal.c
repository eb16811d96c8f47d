#include "daemon/codecs/decimal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_BYTES_MAX = 63
};

bool decimal_parse(const uint8_t *text, uint64_t size, int64_t *number)
{
    if (size > TEXT_BYTES_MAX) {
        return false;
    }
    char copy[TEXT_BYTES_MAX + 1];
    memcpy(copy, text, size);
    copy[size] = '\0';

    char *rest = NULL;
    errno = 0;
    *number = strtoll(copy, &rest, 10);
    return !errno && rest > copy && rest + strspn(rest, " \t\r\n") == copy + size;
}

bool codec_decimal(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    (void)encoding;
    int64_t number = 0;
    if (!decimal_parse(payload->buffer.data, payload->buffer.size, &number)) {
        return fail(error, ERROR_DATA, "it does not hold one integer of at most 64 bits");
    }
    struct buffer result;
    if (!buffer_create(&result, payload->buffer.ledger, sizeof number, error)) {
        return false;
    }
    memcpy(result.data, &number, sizeof number);
    buffer_replace(&payload->buffer, &result);
    return true;
}
