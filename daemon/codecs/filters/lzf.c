#include "base/size.h"
#include "daemon/codecs/hdf5_filters.h"

#include <errno.h>
#include <limits.h>
#include <lzf.h>

bool filter_lzf(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    /* The library reads a first byte without looking whether there is one. */
    if (chunk->size == 0 || chunk->size > UINT_MAX) {
        filter_report_damage("LZF", error);
        return false;
    }
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, MIN(filtered_limit(chunk), UINT_MAX), error)) {
        return false;
    }
    plain.size =
        lzf_decompress(chunk->data, (unsigned)chunk->size, plain.data, (unsigned)plain.size);
    if (plain.size > 0) {
        filtered_replace(chunk, &plain);
        return true;
    }
    if (errno == E2BIG) {
        filter_report_excess("LZF", chunk, error);
    } else {
        filter_report_damage("LZF", error);
    }
    buffer_destroy(&plain);
    return false;
}
