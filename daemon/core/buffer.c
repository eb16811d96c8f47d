#include "daemon/core/buffer.h"

#include "base/size.h"

#include <stdlib.h>

bool buffer_create(struct buffer *buffer, struct ledger *ledger, uint64_t size, struct error *error)
{
    if (!ledger_charge(ledger, size, FOR_TRANSIT, error)) {
        return false;
    }
    uint8_t *data = malloc(MAX(size, 1));
    if (!data) {
        ledger_refund(ledger, size, FOR_TRANSIT);
        return fail(error, ERROR_MEMORY, "cannot allocate %s", size_text(size).text);
    }
    *buffer = (struct buffer){.data = data, .size = size, .charged = size, .ledger = ledger};
    return true;
}

void buffer_destroy(struct buffer *buffer)
{
    if (buffer->data) {
        free(buffer->data);
        ledger_refund(buffer->ledger, buffer->charged, FOR_TRANSIT);
    }
    *buffer = (struct buffer){0};
}

void buffer_replace(struct buffer *buffer, struct buffer *successor)
{
    buffer_destroy(buffer);
    *buffer = *successor;
    *successor = (struct buffer){0};
}
