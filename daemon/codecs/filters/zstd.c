#include "daemon/codecs/filters.h"

#include <zstd.h>
#include <zstd_errors.h>

bool filter_zstd(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    /* A frame need not tell its size. */
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, filtered_limit(chunk), error)) {
        return false;
    }
    const size_t result = ZSTD_decompress(plain.data, plain.size, chunk->data, chunk->size);
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_no_error:
        plain.size = result;
        filtered_replace(chunk, &plain);
        return true;
    case ZSTD_error_memory_allocation:
        error_set(error, ERROR_MEMORY, "out of memory");
        break;
    case ZSTD_error_dstSize_tooSmall:
        filter_report_excess("zstd", chunk, error);
        break;
    default:
        filter_report_damage("zstd", error);
        break;
    }
    buffer_destroy(&plain);
    return false;
}
