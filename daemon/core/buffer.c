#include "daemon/core/buffer.h"

#include "base/size.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

/*
 * Left to itself, malloc gives a wave's memory back at once, and a fifth of a first epoch goes to
 * faulting it in again. Each thread may now keep about a thousandth of the budget.
 */
void buffers_prepare(uint64_t budget)
{
    const int kept = (int)clamp(budget / 1024, MIB, 16 * MIB);
    mallopt(M_TRIM_THRESHOLD, kept);
    mallopt(M_MMAP_THRESHOLD, kept);
}

static void ask_for_huge_pages(uint8_t *data, uint64_t size)
{
    const uint64_t skipped = -(uintptr_t)data % HUGE_PAGE_BYTES;
    if (size >= 2 * HUGE_PAGE_BYTES) {
        (void)madvise(data + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                      MADV_HUGEPAGE);
    }
}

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
    ask_for_huge_pages(data, size);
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
