#include "daemon/cache/compression.h"

#include "daemon/codecs/framing.h"

#define ROW_BYTES_MIN KIB
#define CHUNK_BYTES_MAX (2 * GIB - 1)

bool compression_is_needless(const struct column *column, const struct device *device)
{
    return column->stored_bytes <= ledger_cache_budget(&device->ledger);
}

static const char *find_obstacle(const struct column *column, const struct device *device)
{
    if (compression_is_needless(column, device)) {
        return "it fits as it is";
    }
    if (column->row_bytes < ROW_BYTES_MIN) {
        return "its rows are too short to compress one by one";
    }
    if (column_chunk_bytes(column, 0) > CHUNK_BYTES_MAX) {
        return "the chunks that hold a row come to 2 GiB or more";
    }
    /* A chunk and its compressed form are in transit together. */
    if (2 * column_chunk_bytes(column, 0) > ledger_cache_budget(&device->host->ledger)) {
        return "the host's budget is too small to compress the chunks that hold a row";
    }
    if (!framing_is_worthwhile(column->grid_bytes, column->stored_bytes)) {
        return "its files are hardly compressed";
    }
    return device->decompresses ? NULL : "the daemon has no nvCOMP to decompress it with";
}

/* LZ4 is decoded about three times as fast as pinned memory is copied, and zstd about as fast. */
static struct compression choose_compressor(const struct column *column,
                                            const struct device *device)
{
    uint64_t room =
        ledger_cache_budget(&device->ledger) + ledger_cache_budget(&device->host->ledger);
    return column->stored_bytes <= room
               ? (struct compression){COMPRESSOR_LZ4, "that is faster than pinned memory"}
               : (struct compression){COMPRESSOR_ZSTD, "pinned memory could not take the rest"};
}

struct compression compression_choose(const struct column *column, const struct device *device)
{
    if (device_is_host(device) || column->grid_bytes == UINT64_MAX || column->windows) {
        return (struct compression){0};
    }
    const char *obstacle = find_obstacle(column, device);
    struct compression best = obstacle ? (struct compression){COMPRESSOR_NONE, obstacle}
                                       : choose_compressor(column, device);

    /* All GPUs share the sizes of the compressed chunks. */
    const struct replica *replica = column->replicas ? &column->replicas[device->index] : NULL;
    bool compresses = replica && replica->places ? replica->is_compressed : !obstacle;
    enum compressor settled =
        column->framing.compressor ? column->framing.compressor : best.compressor;
    settled = compresses ? settled : COMPRESSOR_NONE;
    return settled == best.compressor
               ? best
               : (struct compression){settled, "that was chosen under other budgets"};
}

uint64_t compression_expected_bytes(const struct column *column, const struct device *device)
{
    return compression_choose(column, device).compressor ? column->grid_bytes
                                                         : column_cached_bytes(column);
}

const char *compressor_name(enum compressor compressor)
{
    static const char *const names[] = {[COMPRESSOR_LZ4] = "LZ4", [COMPRESSOR_ZSTD] = "zstd"};
    return names[compressor];
}
