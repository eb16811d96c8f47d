/* Chooses how a dataset is served: where it lies if that can be done, and otherwise decoded. */
#include "daemon/formats/hdf5/known_filters.h"
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* netCDF-4 stores a dimension that has no values as a dataset that was never written. */
static bool is_bare_dimension(hid_t handle)
{
    static const char mark[] = "This is a netCDF dimension but not a netCDF variable";
    if (H5Aexists(handle, "NAME") <= 0) {
        return false;
    }
    char text[128] = "";
    const hid_t attribute = checked(H5Aopen(handle, "NAME", H5P_DEFAULT));
    const hid_t type = checked(H5Aget_type(attribute));
    if (H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0 &&
        H5Aget_storage_size(attribute) < sizeof text) {
        checked(H5Aread(attribute, type, text));
    }
    H5Tclose(type);
    H5Aclose(attribute);
    return !strncmp(text, mark, strlen(mark));
}

/* Returns a problem, or NULL. */
static const char *measure(struct dataset *dataset)
{
    _Static_assert(GRID_RANK_MAX == 16, "a message gives the number");
    struct hdf5_array *array = &dataset->array;
    array->rank = (uint32_t)checked(H5Sget_simple_extent_ndims(dataset->space));
    if (array->rank == 0) {
        return H5Sget_simple_extent_type(dataset->space) == H5S_NULL ? PROBLEM_EMPTY
                                                                     : PROBLEM_SCALAR;
    }
    if (array->rank > GRID_RANK_MAX) {
        return PROBLEM_RANK;
    }
    hsize_t sizes[GRID_RANK_MAX];
    hsize_t limits[GRID_RANK_MAX];
    checked(H5Sget_simple_extent_dims(dataset->space, sizes, limits));
    if (dataset->is_chunked && checked(H5Pget_chunk(dataset->properties, H5S_MAX_RANK,
                                                    dataset->chunk_sizes)) != array->rank) {
        scanner_quit_damaged("its chunks have other axes than it has");
    }
    uint64_t bytes = MAX(H5Tget_size(dataset->type), array->item_bytes);
    array->chunk_bytes = dataset->is_chunked ? bytes : 0;
    for (uint32_t axis = 0; axis < array->rank; axis++) {
        array->sizes[axis] = sizes[axis];
        if (sizes[axis] > limits[axis] || (dataset->is_chunked && !dataset->chunk_sizes[axis]) ||
            !size_scale(&array->chunk_bytes, dataset->chunk_sizes[axis])) {
            scanner_quit_damaged("an axis has an impossible size");
        }
        if (!size_scale(&bytes, MAX(sizes[axis], 1))) {
            return PROBLEM_SIZE;
        }
    }
    if (dataset->items.is_ragged && (array->rank > 1 || dataset->items.members->rank > 0)) {
        return NESTED_RUNS;
    }
    return NULL;
}

/* Sends one record, if there is a filter that neither the engine nor the library has. */
static bool report_unknown_filter(const struct dataset *dataset)
{
    const unsigned count = (unsigned)checked(H5Pget_nfilters(dataset->properties));
    for (unsigned index = 0; index < count; index++) {
        char name[40] = "";
        const uint32_t number = scanner_filter_at(dataset, index, name, sizeof name).number;
        if (!hdf5_find_filter(number) && H5Zfilter_avail((H5Z_filter_t)number) <= 0) {
            /* Plugins put an address after their names. */
            name[strcspn(name, " ;")] = '\0';
            scanner_send_problem(dataset->array.name,
                                 "needs HDF5's filter %u (%s), which gpufeed lacks; save it with "
                                 "gzip, LZF, Blosc, zstd or LZ4",
                                 number, *name ? name : "unnamed");
            return true;
        }
    }
    return false;
}

static void report_contiguous(const struct dataset *dataset)
{
    const uint64_t items = (uint64_t)checked(H5Sget_simple_extent_npoints(dataset->space));
    if (H5Dget_storage_size(dataset->handle) != items * dataset->array.item_bytes) {
        scanner_quit_damaged("its size does not fit its shape");
    }
    scanner_send_array(RECORD_CONTIGUOUS, &dataset->array, dataset->items.members);
    scanner_send_number(H5Dget_offset(dataset->handle));
}

static void report_local(struct dataset *dataset, H5D_layout_t layout)
{
    const struct items *items = &dataset->items;
    const bool is_in_one_piece =
        layout == H5D_CONTIGUOUS && H5Dget_storage_size(dataset->handle) > 0;
    scanner_describe_items(dataset->type, is_in_one_piece, &dataset->items);
    dataset->is_chunked = layout == H5D_CHUNKED;
    dataset->array.item_bytes = items->bytes;
    dataset->array.has_records = items->has_records;
    dataset->array.member_count = items->member_count;

    const char *problem = measure(dataset);
    if (problem) {
        scanner_send_problem(dataset->array.name, "%s", problem);
    } else if (items->served_count == 0 || dataset->array.sizes[0] == 0) {
        scanner_send_array(RECORD_UNSERVED, &dataset->array, items->members);
    } else if (is_in_one_piece && items->is_as_stored) {
        report_contiguous(dataset);
    } else if (!report_unknown_filter(dataset) && !scanner_report_chunks(dataset)) {
        scanner_report_decoded(dataset);
    }
    free(items->members);
    H5Tclose(items->type);
}

void scanner_report_dataset(hid_t handle, const char *name)
{
    struct dataset dataset = {.handle = handle, .properties = checked(H5Dget_create_plist(handle))};
    snprintf(dataset.array.name, sizeof dataset.array.name, "%s", name);

    /* The daemon checked its client's access to this file alone. */
    const H5D_layout_t layout = (H5D_layout_t)checked(H5Pget_layout(dataset.properties));
    if (layout == H5D_VIRTUAL) {
        scanner_send_problem(name, "is a virtual dataset; open the files that it is made of");
    } else if (checked(H5Pget_external_count(dataset.properties)) > 0) {
        scanner_send_problem(name, "has its data in other files; save it within this one");
    } else if (is_bare_dimension(handle)) {
        scanner_send_number(RECORD_NOTHING);
    } else {
        dataset.space = checked(H5Dget_space(handle));
        dataset.type = checked(H5Dget_type(handle));
        report_local(&dataset, layout);
        H5Tclose(dataset.type);
        H5Sclose(dataset.space);
    }
    H5Pclose(dataset.properties);
}
