/* Has the library decode what the daemon cannot, a slab of rows at a time. */
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <stdlib.h>
#include <string.h>

#define SLAB_BYTES (16 * MIB)
#define SLAB_BYTES_MAX GIB /* and of a row or a chunk */

enum {
    SLAB_CHUNKS = 1024 /* the library takes kilobytes for each chunk of a read */
};

static void read_rows(const struct dataset *dataset, hid_t type, uint64_t first, uint64_t rows,
                      void *target)
{
    const hsize_t start[GRID_RANK_MAX] = {first};
    hsize_t sizes[GRID_RANK_MAX] = {rows};
    for (uint32_t axis = 1; axis < dataset->array.rank; axis++) {
        sizes[axis] = dataset->array.sizes[axis];
    }
    const hid_t slab = checked(H5Screate_simple((int)dataset->array.rank, sizes, NULL));
    checked(H5Sselect_hyperslab(dataset->space, H5S_SELECT_SET, start, NULL, sizes, NULL));
    checked(H5Dread(dataset->handle, type, slab, dataset->space, H5P_DEFAULT, target));
    H5Sclose(slab);
}

/* Whole chunks if they fit, so that each is decoded once. */
static uint64_t choose_slab_rows(const struct dataset *dataset, uint64_t row_bytes)
{
    uint64_t rows = MAX(SLAB_BYTES / row_bytes, 1);
    if (dataset->is_chunked) {
        uint64_t across = 1;
        for (uint32_t axis = 1; axis < dataset->array.rank; axis++) {
            across *= divide_up(dataset->array.sizes[axis], dataset->chunk_sizes[axis]);
        }
        const uint64_t height = dataset->chunk_sizes[0];
        rows = height * clamp(rows / height, 1, SLAB_CHUNKS / across);
    }
    return MIN(MIN(rows, SLAB_BYTES_MAX / row_bytes), dataset->array.sizes[0]);
}

static void send_rows(const struct dataset *dataset, uint64_t row_bytes)
{
    const uint64_t total = dataset->array.sizes[0];
    const uint64_t slab_rows = choose_slab_rows(dataset, row_bytes);
    for (uint64_t first = 0; first < total; first += slab_rows) {
        const uint64_t rows = MIN(slab_rows, total - first);
        void *slab = scanner_allocate(rows, row_bytes);
        read_rows(dataset, dataset->items.type, first, rows, slab);
        scanner_send(slab, rows * row_bytes);
        free(slab);
    }
}

/* Sends a batch, frees its runs, and returns their size. */
static uint64_t send_batch(hvl_t *runs, uint64_t count, uint64_t element_bytes)
{
    static uint32_t lengths[HDF5_BATCH_MAX];
    uint64_t bytes = 0;
    for (uint64_t index = 0; index < count; index++) {
        lengths[index] = (uint32_t)runs[index].len;
        bytes += lengths[index] * element_bytes;
    }
    scanner_send_number(count);
    scanner_send(lengths, count * sizeof *lengths);
    for (uint64_t index = 0; index < count; index++) {
        scanner_send(runs[index].p, lengths[index] * element_bytes);
        free(runs[index].p);
    }
    return bytes;
}

/* The runs' sizes are not known before they are read, so each batch goes by the last. */
static void send_runs(const struct dataset *dataset)
{
    static hvl_t runs[HDF5_BATCH_MAX];
    const hid_t type = checked(H5Tvlen_create(dataset->items.type));
    const uint64_t total = dataset->array.sizes[0];
    for (uint64_t first = 0, count = 1; first < total;) {
        count = MIN(count, total - first);
        memset(runs, 0, count * sizeof *runs);
        read_rows(dataset, type, first, count, runs);
        const uint64_t bytes = send_batch(runs, count, dataset->array.item_bytes);
        first += count;
        count = clamp(count * SLAB_BYTES / (bytes + 1), 1, MIN(2 * count, HDF5_BATCH_MAX));
    }
    scanner_send_number(0);
    H5Tclose(type);
}

void scanner_report_decoded(const struct dataset *dataset)
{
    static uint64_t decoded_bytes;
    const struct hdf5_array *array = &dataset->array;
    /* A ragged row counts as its extent, here; the daemon counts its elements. */
    uint64_t row_bytes = dataset->items.is_ragged ? sizeof(struct extent) : array->item_bytes;
    for (uint32_t axis = 1; axis < array->rank; axis++) {
        row_bytes *= array->sizes[axis];
    }
    const uint64_t bytes = row_bytes * array->sizes[0];
    const uint64_t limit = hdf5_decoded_limit(scanner_file_size());
    const bool is_too_coarse = MAX(row_bytes, array->chunk_bytes) > SLAB_BYTES_MAX;
    if (is_too_coarse || bytes > limit - decoded_bytes) {
        scanner_send_problem(array->name,
                             "must be decoded by libhdf5, which is limited to %s for %s; save it "
                             "as a plain array, with no compression or with gzip",
                             size_text(is_too_coarse ? SLAB_BYTES_MAX : limit).text,
                             is_too_coarse ? "a row or a chunk" : "a file of this size");
        return;
    }
    decoded_bytes += bytes;
    scanner_lend_filters(array->chunk_bytes);
    scanner_send_array(dataset->items.is_ragged ? RECORD_RAGGED : RECORD_DECODED, array,
                       dataset->items.members);
    if (dataset->items.is_ragged) {
        send_runs(dataset);
    } else if (bytes > 0) {
        send_rows(dataset, row_bytes);
    }
}
