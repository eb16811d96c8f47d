/* Describes a dataset to the chunk engine. */
#include "daemon/formats/hdf5/known_filters.h"
#include "daemon/formats/hdf5/scanner/scanner.h"

/*
 * About the size of the absent chunks that stand for a contiguous dataset that was never written.
 */
#define BLANK_CHUNK_BYTES MIB

struct hdf5_filter scanner_filter_at(const struct dataset *dataset, unsigned index, char *name,
                                     size_t name_size)
{
    unsigned parameter = 0;
    size_t count = 1;
    const int64_t number = checked(H5Pget_filter2(dataset->properties, index, NULL, &count,
                                                  &parameter, name_size, name, NULL));
    return (struct hdf5_filter){(uint32_t)number, parameter};
}

/* False if the engine cannot undo them. */
static bool describe_filters(const struct dataset *dataset, struct hdf5_grid *grid)
{
    unsigned options = 0;
    checked(H5Pget_chunk_opts(dataset->properties, &options));
    grid->filter_count = (uint32_t)checked(H5Pget_nfilters(dataset->properties));
    if (grid->filter_count > FILTERS_MAX || (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS)) {
        return false;
    }
    for (uint32_t index = 0; index < grid->filter_count; index++) {
        grid->filters[index] = scanner_filter_at(dataset, grid->filter_count - 1 - index, NULL, 0);
        if (!hdf5_find_filter(grid->filters[index].number)) {
            return false;
        }
    }
    return true;
}

/* Where the library would fill in nothing, h5py gives zeros. */
static void describe_fill(const struct dataset *dataset, struct hdf5_grid *grid)
{
    H5D_fill_value_t origin = H5D_FILL_VALUE_UNDEFINED;
    H5D_fill_time_t time = H5D_FILL_TIME_NEVER;
    checked(H5Pfill_value_defined(dataset->properties, &origin));
    checked(H5Pget_fill_time(dataset->properties, &time));
    if (origin == H5D_FILL_VALUE_USER_DEFINED && time != H5D_FILL_TIME_NEVER) {
        checked(H5Pget_fill_value(dataset->properties, dataset->items.type, grid->fill));
    }
}

/* Returns how many chunks there are. */
static uint64_t describe_chunks(const struct dataset *dataset, struct hdf5_grid *grid)
{
    const struct hdf5_array *array = &dataset->array;
    uint64_t blank_items = BLANK_CHUNK_BYTES / array->item_bytes;
    uint64_t count = 1;
    for (uint32_t axis = array->rank; axis-- > 0;) {
        const uint64_t blank_size = clamp(array->sizes[axis], 1, blank_items);
        blank_items /= blank_size;
        grid->chunk_sizes[axis] = dataset->is_chunked ? dataset->chunk_sizes[axis] : blank_size;
        count *= divide_up(array->sizes[axis], grid->chunk_sizes[axis]);
    }
    return count;
}

/* HDF5 counts filters in the order that applies them. */
static uint32_t reverse_bits(uint32_t bits, uint32_t count)
{
    uint32_t reversed = 0;
    for (uint32_t index = 0; index < count; index++) {
        reversed = reversed << 1 | (bits >> index & 1);
    }
    return reversed;
}

static void advance(const struct dataset *dataset, hsize_t *start)
{
    for (uint32_t axis = dataset->array.rank; axis-- > 0;) {
        start[axis] += dataset->chunk_sizes[axis];
        if (start[axis] < dataset->array.sizes[axis]) {
            return;
        }
        start[axis] = 0;
    }
}

/*
 * A search fails alike for an absent chunk and in a damaged index. But in a sound one the searches
 * find as many chunks as a walk through it does.
 */
static void send_chunks(const struct dataset *dataset, uint32_t filter_count, uint64_t total)
{
    static struct hdf5_chunk batch[HDF5_BATCH_MAX];
    hsize_t unfound = 0;
    checked(H5Dget_num_chunks(dataset->handle, dataset->space, &unfound));
    hsize_t start[H5S_MAX_RANK] = {0};
    while (total > 0 && unfound > 0) {
        uint64_t count = 0;
        for (; count < MIN(total, HDF5_BATCH_MAX) && unfound > 0; count++) {
            struct hdf5_chunk *chunk = &batch[count];
            *chunk = (struct hdf5_chunk){0};
            unfound -= scanner_locate_chunk(dataset->handle, start, chunk);
            chunk->skipped_filters = reverse_bits(chunk->skipped_filters, filter_count);
            advance(dataset, start);
        }
        scanner_send_number(count);
        scanner_send(batch, count * sizeof *batch);
        total -= count;
    }
    if (unfound > 0) {
        scanner_quit_damaged("its index has chunks that are out of place");
    }
}

bool scanner_report_chunks(const struct dataset *dataset)
{
    const struct items *items = &dataset->items;
    struct hdf5_grid grid = {0};
    if (!items->is_as_stored || items->has_records || items->members->rank > 0 ||
        H5Pget_layout(dataset->properties) == H5D_COMPACT ||
        (dataset->is_chunked && !describe_filters(dataset, &grid))) {
        return false;
    }
    const uint64_t total = describe_chunks(dataset, &grid);
    describe_fill(dataset, &grid);
    scanner_send_array(RECORD_CHUNKED, &dataset->array, items->members);
    scanner_send(&grid, sizeof grid);
    if (dataset->is_chunked && total <= GRID_CHUNKS_MAX) {
        send_chunks(dataset, grid.filter_count, total);
    }
    scanner_send_number(0);
    return true;
}
