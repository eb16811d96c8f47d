#include "daemon/cache/column.h"

#include "base/memory.h"
#include "daemon/cache/dataset.h"

#include <stdlib.h>

/* Small enough that a shuffled first batch reads little, large enough to read efficiently. */
#define CHUNK_BYTES (256 * KIB)
/* Past this many, chunks grow, so that the tables do not. */
#define CHUNK_COUNT_MAX (UINT64_C(1) << 20)

void column_initialize(struct column *column, struct dataset *dataset, const struct field *field,
                       const struct devices *devices)
{
    *column = (struct column){.dataset = dataset, .field = field, .devices = devices};
    uint64_t row_bytes = 0;
    column->is_dense = shape_bytes(&field->encoding.shape, 1, &row_bytes);
    column->row_bytes = column->is_dense ? row_bytes : 0;
    if (!column->is_dense) {
        column->chunk_rows = 1;
    } else if (field->layout == LAYOUT_WHOLE || !column->row_bytes) {
        column->chunk_rows = MAX(field->rows, 1);
    } else {
        column->chunk_rows =
            MAX(divide_up(CHUNK_BYTES, column->row_bytes), divide_up(field->rows, CHUNK_COUNT_MAX));
    }
    column->chunk_count = divide_up(field->rows, column->chunk_rows);
}

void column_finalize(struct column *column)
{
    for (size_t index = 0; column->replicas && index < column->devices->count; index++) {
        region_destroy(column->replicas[index].region);
        free(column->replicas[index].places);
    }
    free(column->replicas);
    free(column->chunks);
}

uint64_t column_stored_row_bytes(const struct column *column)
{
    return column->is_dense ? column->row_bytes : column->dataset->file_bytes / column->field->rows;
}

static bool prepare_replica(struct column *column, struct device *device, struct error *error)
{
    struct replica *replica = &column->replicas[device->index];
    if (!replica->region) {
        uint64_t expected = column->field->rows * column_stored_row_bytes(column);
        /* Nobody knows what pictures come to until they are read. */
        uint64_t capacity = column->is_dense ? expected : device->ledger.budget;
        replica->region = region_create(device, capacity, expected, error);
    }
    if (replica->region && !replica->places) {
        replica->places = allocate(column->chunk_count, sizeof *replica->places, error);
    }
    return replica->places != NULL;
}

bool column_prepare(struct column *column, struct device *device, struct error *error)
{
    if (!column->chunks) {
        column->chunks = allocate(column->chunk_count, sizeof *column->chunks, error);
    }
    if (column->chunks && !column->replicas) {
        column->replicas = allocate(column->devices->count, sizeof *column->replicas, error);
    }
    return column->replicas && prepare_replica(column, device, error) &&
           prepare_replica(column, device->host, error);
}

uint64_t column_rows_in(const struct column *column, uint64_t chunk)
{
    return MIN(column->chunk_rows, column->field->rows - chunk * column->chunk_rows);
}

struct device *column_holder(const struct column *column, uint64_t chunk)
{
    for (size_t index = 0; index < column->devices->count; index++) {
        if (column_find(column, column->devices->all[index], chunk)) {
            return column->devices->all[index];
        }
    }
    return NULL;
}

static uint64_t dense_offset(const struct column *column, uint64_t chunk)
{
    return chunk * column->chunk_rows * column->row_bytes;
}

bool column_has_room(const struct column *column, const struct device *device, uint64_t chunk)
{
    const struct region *region = column->replicas[device->index].region;
    if (column->is_dense) {
        return region_has_room(region, dense_offset(column, chunk),
                               column_rows_in(column, chunk) * column->row_bytes);
    }
    uint64_t bytes = column->chunks[chunk].bytes;
    if (!bytes) {
        bytes = catalog_locate(column->dataset->catalog, column->field, chunk, 1).bytes;
    }
    return region_has_room(region, region->appended, bytes);
}

bool column_store(const struct column *column, const struct arrival *arrival, struct device *target,
                  struct placement *placement, struct error *error)
{
    struct region *region = column->replicas[target->index].region;
    uint64_t offset = dense_offset(column, arrival->chunk);
    struct error no_room;
    if (column->is_dense ? !region_back(region, offset, arrival->bytes, &no_room)
                         : !region_append(region, arrival->bytes, &offset, &no_room)) {
        return true;
    }
    if (!region_write(region, offset, arrival->address, arrival->bytes,
                      device_between(arrival->device, target), error)) {
        return false;
    }
    *placement = (struct placement){target, offset};
    return true;
}

void column_record(struct column *column, uint64_t chunk, struct placement placement,
                   uint64_t bytes, struct picture picture)
{
    column->replicas[placement.device->index].places[chunk] = placement.offset + 1;
    column->chunks[chunk].bytes = bytes;
    column->chunks[chunk].picture = picture;
}

uint64_t column_bytes_on(const struct column *column, const struct device *device)
{
    const struct region *region = column->replicas ? column->replicas[device->index].region : NULL;
    return region ? region->backed : 0;
}
