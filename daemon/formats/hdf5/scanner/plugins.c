/* The library loads no plugins, so the chunk engine's filters stand in for them. */
#include "daemon/formats/hdf5/known_filters.h"
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <string.h>

static uint64_t plain_bytes;

static size_t undo(filter_undo *step, size_t bytes, size_t *capacity, void **data)
{
    /* The limit on the address space is the scanner's budget. */
    static struct ledger ledger = {.name = "host", .option = "", .budget = SIZE_LIMIT};
    struct filtered chunk = {*data, bytes, plain_bytes, .ledger = &ledger};
    struct error error;
    if (!step(NULL, &chunk, &error)) {
        scanner_quit(error.code == ERROR_DATA ? ERROR_DATA : ERROR_SYSTEM, "'%.200s': %s",
                     scanner_subject, error.message);
    }
    H5free_memory(*data);
    *data = scanner_allocate(chunk.size, 1);
    *capacity = chunk.size;
    memcpy(*data, chunk.data, chunk.size);
    buffer_destroy(&chunk.owned);
    return *capacity;
}

/* The library does not tell a filter its own number. */
#define STAND_IN(step)                                                                   \
    static size_t lent_##step(unsigned flags, size_t count, const unsigned parameters[], \
                              size_t bytes, size_t *capacity, void **data)               \
    {                                                                                    \
        return undo(step, bytes, capacity, data);                                        \
    }

STAND_IN(filter_lzf)
STAND_IN(filter_blosc)
STAND_IN(filter_lz4_blocks)
STAND_IN(filter_zstd)

static void lend(H5Z_filter_t number, H5Z_func_t function)
{
    const H5Z_class2_t class = {
        .version = H5Z_CLASS_T_VERS,
        .id = number,
        .decoder_present = true,
        .filter = function,
    };
    checked(H5Zregister(&class));
}

void scanner_lend_filters(uint64_t chunk_bytes)
{
    /* A string of variable length takes twice as much in a chunk as the library says it does. */
    plain_bytes = 2 * chunk_bytes;
    lend(HDF5_FILTER_LZF, lent_filter_lzf);
    lend(HDF5_FILTER_BLOSC, lent_filter_blosc);
    lend(HDF5_FILTER_LZ4, lent_filter_lz4_blocks);
    lend(HDF5_FILTER_ZSTD, lent_filter_zstd);
}
