/* Deflate, in gzip's wrapping and in zlib's. */
#include "daemon/codecs/filters.h"

#include <libdeflate.h>

typedef enum libdeflate_result unwrap(struct libdeflate_decompressor *decompressor,
                                      const struct filtered *chunk, struct buffer *plain);

static enum libdeflate_result unwrap_zlib(struct libdeflate_decompressor *decompressor,
                                          const struct filtered *chunk, struct buffer *plain)
{
    size_t made = 0;
    const enum libdeflate_result result = libdeflate_zlib_decompress(
        decompressor, chunk->data, chunk->size, plain->data, plain->size, &made);
    plain->size = made;
    return result;
}

static enum libdeflate_result unwrap_gzip(struct libdeflate_decompressor *decompressor,
                                          const struct filtered *chunk, struct buffer *plain)
{
    uint64_t all_used = 0;
    uint64_t all_made = 0;
    do {
        size_t used = 0;
        size_t made = 0;
        const enum libdeflate_result result = libdeflate_gzip_decompress_ex(
            decompressor, chunk->data + all_used, chunk->size - all_used, plain->data + all_made,
            plain->size - all_made, &used, &made);
        if (result != LIBDEFLATE_SUCCESS) {
            return result;
        }
        all_used += used;
        all_made += made;
    } while (all_used < chunk->size);
    plain->size = all_made;
    return LIBDEFLATE_SUCCESS;
}

static bool decompress(const char *method, unwrap *step, struct filtered *chunk,
                       struct error *error)
{
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, filtered_limit(chunk), error)) {
        return false;
    }
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor) {
        buffer_destroy(&plain);
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    const enum libdeflate_result result = step(decompressor, chunk, &plain);
    libdeflate_free_decompressor(decompressor);
    if (result == LIBDEFLATE_SUCCESS) {
        filtered_replace(chunk, &plain);
        return true;
    }
    buffer_destroy(&plain);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
        filter_report_excess(method, chunk, error);
    } else {
        filter_report_damage(method, error);
    }
    return false;
}

bool filter_gzip(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    return decompress("gzip", unwrap_gzip, chunk, error);
}

bool filter_zlib(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    return decompress("zlib", unwrap_zlib, chunk, error);
}
