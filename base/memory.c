#include "base/memory.h"

#include "base/size.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *checked(void *memory, struct error *error)
{
    if (!memory) {
        error_set(error, ERROR_MEMORY, "out of memory");
    }
    return memory;
}

void *allocate(size_t count, size_t size, struct error *error)
{
    return checked(calloc(MAX(count, 1), size), error);
}

char *duplicate(const char *text, struct error *error)
{
    return checked(strdup(text), error);
}

char *format_text(struct error *error, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text, error);
}

bool reserve_items(void *array, size_t *capacity, size_t needed, size_t size, struct error *error)
{
    if (needed <= *capacity) {
        return true;
    }
    size_t count = MAX(needed, *capacity * 2);
    void *items = NULL;
    memcpy(&items, array, sizeof items);
    items = checked(reallocarray(items, count, size), error);
    if (!items) {
        return false;
    }
    memcpy(array, &items, sizeof items);
    *capacity = count;
    return true;
}

uint8_t *reserve_addresses(uint64_t bytes, struct error *error)
{
    uint8_t *address = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
        error_set_system(error, errno, "cannot reserve %s of addresses", size_text(bytes).text);
        return NULL;
    }
    uint64_t skipped = -(uintptr_t)address % HUGE_PAGE_BYTES;
    munmap(address, skipped);
    munmap(address + skipped + bytes, HUGE_PAGE_BYTES - skipped);
    return address + skipped;
}
