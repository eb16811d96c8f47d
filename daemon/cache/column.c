#include "daemon/cache/column.h"

#include "base/memory.h"
#include "daemon/cache/compression.h"
#include "daemon/cache/record.h"
#include "daemon/cache/windows.h"
#include "daemon/codecs/framing.h"
#include "daemon/formats/rows.h"

#include <stdlib.h>

/* Small enough that a shuffled first batch reads little, large enough to read efficiently. */
#define CHUNK_BYTES (256 * KIB)
/* Past this many, chunks grow, so that the tables do not. */
#define CHUNK_COUNT_MAX (UINT64_C(1) << 20)
/* On a GPU, smaller arrays have the segments of one this large. */
#define GPU_ARRAY_BYTES_MIN (256 * MIB)
/* What an index adds to a typical photograph. */
#define JPEG_INDEX_PERCENT 7

static uint64_t choose_chunk_rows(const struct column *column, uint64_t granule)
{
    const struct field *field = column->field;
    if (!column->is_dense) {
        return 1;
    }
    if (!column->row_bytes) {
        return MAX(field->rows, 1);
    }
    /* A small member of a large record takes the whole record to read. */
    uint64_t read_bytes = MAX(field->encoding.record_bytes, column->row_bytes);
    return granule
               ? granule
               : MAX(divide_up(CHUNK_BYTES, read_bytes), divide_up(field->rows, CHUNK_COUNT_MAX));
}

static uint64_t expand(const struct field *field, uint64_t bytes)
{
    return (uint64_t)MIN((double)bytes * field->expansion, (double)SIZE_LIMIT);
}

void column_initialize(struct column *column, struct dataset *dataset, const struct field *field,
                       const struct devices *devices)
{
    *column = (struct column){.dataset = dataset, .field = field, .devices = devices};
    uint64_t row_bytes = 0;
    column->is_dense = shape_bytes(&field->encoding.shape, 1, &row_bytes);
    column->row_bytes = column->is_dense ? row_bytes : 0;
    column->stored_bytes = column->is_dense || field->problem
                               ? field->rows * column->row_bytes
                               : expand(field, rows_stored_bytes(dataset->catalog, field));
    const bool is_grid = (field->part_count ? field->parts : field)->layout == LAYOUT_GRID;
    column->grid_bytes =
        is_grid && !field->problem ? rows_stored_bytes(dataset->catalog, field) : UINT64_MAX;
    const uint64_t granule = column->row_bytes ? rows_granule(field) : 0;
    column->is_banded = granule > 1;
    column->chunk_rows = choose_chunk_rows(column, granule);
    column->chunk_count = divide_up(field->rows, column->chunk_rows);
}

void column_finalize(struct column *column)
{
    for (size_t index = 0; column->replicas && index < column->devices->count; index++) {
        region_destroy(column->replicas[index].region);
    }
    if (column->spool) {
        keeper_let_go(column->devices->keeper, record_part(column, NULL).name);
    }
    spool_destroy(column->spool);
    free(column->unpacking.failure);
    free(column->replicas);
}

uint64_t column_stored_row_bytes(const struct column *column)
{
    return column->is_dense ? column->row_bytes
                            : column->stored_bytes / MAX(column->field->rows, 1);
}

uint64_t column_cached_bytes(const struct column *column)
{
    bool is_indexed = field_stays_coded(column->field);
    return column->stored_bytes +
           (is_indexed ? column->stored_bytes * JPEG_INDEX_PERCENT / 100 : 0);
}

void column_settle_purpose(const struct column *column, const struct device *device)
{
    struct region *region = column->replicas[device->index].region;
    bool must_fit = column_is_kept(column, device) || column->unpacking.job;
    region->purpose = must_fit ? FOR_KEEPS : FOR_CACHE;
}

uint64_t column_capacity(const struct column *column, const struct device *device)
{
    /* Nobody knows what pictures come to until they are read. */
    return column->is_dense ? column->stored_bytes : device->ledger.budget;
}

static bool prepare_tables(struct column *column, struct error *error)
{
    struct dataset *dataset = column->dataset;
    if (!dataset->record) {
        int descriptor = record_create(dataset, error);
        if (descriptor < 0) {
            return false;
        }
        record_keep(dataset, descriptor);
    }
    if (!column->chunks) {
        if (!dataset_charge(dataset, column->chunk_count * sizeof *column->chunks, error)) {
            return false;
        }
        column->chunks = column->kept->chunks;
    }
    if (!column->replicas) {
        column->replicas = allocate(column->devices->count, sizeof *column->replicas, error);
    }
    return column->replicas != NULL;
}

bool column_prepare_replica(struct column *column, struct device *device, uint64_t segment_bytes,
                            struct error *error)
{
    if (!prepare_tables(column, error)) {
        return false;
    }
    struct replica *replica = &column->replicas[device->index];
    struct kept_replica *kept = record_replica(column, device);
    if (!replica->region) {
        replica->region = region_create(device, record_part(column, device->label).name,
                                        column_capacity(column, device), segment_bytes, error);
    }
    if (replica->region && !replica->places &&
        dataset_charge(column->dataset, column->chunk_count * sizeof *replica->places, error)) {
        kept->segment_bytes = replica->region->segment_bytes;
        kept->capacity = replica->region->capacity;
        replica->places = kept->places;
    }
    return replica->places != NULL;
}

void column_set_compressed(struct column *column, const struct device *device,
                           enum compressor compressor)
{
    column->framing = framing_for(compressor, column->row_bytes,
                                  dtypes[column->field->encoding.shape.dtype].size);
    column->replicas[device->index].is_compressed = true;
    record_replica(column, device)->compressor = compressor;
}

static bool prepare_on(struct column *column, struct device *device, struct error *error)
{
    const bool is_new = !column->replicas || !column->replicas[device->index].places;
    const enum compressor compressor =
        is_new ? compression_choose(column, device).compressor : COMPRESSOR_NONE;
    /* A GPU takes as long to make a segment as to fill it, and an array's last is cut to fit. */
    const uint64_t least = column->is_dense && !device_is_host(device) ? GPU_ARRAY_BYTES_MIN : 0;
    const uint64_t segment_bytes =
        region_choose_segment_bytes(device, MAX(column->stored_bytes, least));
    if (!column_prepare_replica(column, device, segment_bytes, error)) {
        return false;
    }
    if (compressor) {
        column_set_compressed(column, device, compressor);
    }
    return true;
}

bool column_prepare(struct column *column, struct device *device, struct error *error)
{
    column = column_base(column);
    /* A device that refused memory is asked once more for each client that comes with a need. */
    device->full_until = 0;
    device->host->full_until = 0;
    if (column->field->layout == LAYOUT_WHOLE && !column->unpacking.failure) {
        column->unpacking.failure = allocate(1, sizeof(struct error), error);
        if (!column->unpacking.failure) {
            return false;
        }
    }
    return prepare_on(column, device, error) && prepare_on(column, device->host, error);
}

void column_set_spool(struct column *column, struct spool *spool)
{
    const struct keeper *keeper = column->devices->keeper;
    column->spool = spool;
    column->is_spool_full = false;
    column->kept->spool_bytes = spool ? spool->bytes : 0;
    if (spool) {
        keeper->keep(record_part(column, NULL).name, spool->descriptor);
    } else {
        keeper->forget(record_part(column, NULL).name);
    }
    for (uint64_t chunk = 0; chunk < column->chunk_count; chunk++) {
        column->chunks[chunk].is_spooled = false;
    }
}

bool column_record_spooled(struct column *column, uint64_t chunk)
{
    struct error ignored;
    if (!spool_extend(column->spool, column_chunk_bytes(column, chunk), &ignored)) {
        return false;
    }
    column->kept->spool_bytes = column->spool->bytes;
    column->chunks[chunk].is_spooled = true;
    return true;
}

uint64_t column_rows_in(const struct column *column, uint64_t chunk)
{
    return MIN(column->chunk_rows, column->field->rows - chunk * column->chunk_rows);
}

struct device *column_holder(const struct column *column, uint64_t chunk)
{
    for (size_t index = 0; index < column->devices->count; index++) {
        struct device *device = column->devices->all[index];
        if (column_find(column, device, chunk) && !column_is_framed(column, device, chunk)) {
            return device;
        }
    }
    return NULL;
}

uint64_t column_dense_offset(const struct column *column, uint64_t chunk)
{
    return chunk * column->chunk_rows * column->row_bytes;
}

uint64_t column_chunk_bytes(const struct column *column, uint64_t chunk)
{
    if (column->is_dense) {
        return column_rows_in(column, chunk) * column->row_bytes;
    }
    uint64_t bytes = column->chunks[chunk].bytes;
    const struct pieces pieces = {column->dataset->catalog, column->field, chunk, .end = chunk + 1};
    bytes = bytes ? bytes : expand(column->field, pieces_bytes(pieces));
    return bytes ? bytes : column_stored_row_bytes(column);
}

uint64_t column_cost(const struct column *column, const struct device *device, uint64_t chunk)
{
    uint64_t before = column_appends(column, device) || device_is_host(device)
                          ? 0
                          : column_dense_offset(column, chunk);
    return before - MIN(before, column_bytes_on(column, device)) +
           column_chunk_bytes(column, chunk);
}

bool column_has_room(const struct column *column, const struct device *device, uint64_t chunk)
{
    const struct region *region = column->replicas[device->index].region;
    uint64_t offset =
        column_appends(column, device) ? region->appended : column_dense_offset(column, chunk);
    return region_has_room(region, offset, column_chunk_bytes(column, chunk));
}

bool column_has_leeway(const struct column *column, const struct device *device,
                       const struct device *gpu, uint64_t bytes)
{
    const struct region *region = column->replicas[device->index].region;
    uint64_t whole = column_cached_bytes(column);
    uint64_t had = region->backed + (gpu == device ? 0 : column_bytes_on(column, gpu));
    uint64_t wanted = MIN(whole - MIN(had, whole), bytes + region->segment_bytes);
    return wanted <= ledger_room(&device->ledger, region->purpose);
}

bool column_store(const struct column *column, const struct arrival *arrival, struct device *target,
                  struct placement *placement, struct error *error)
{
    struct region *region = column->replicas[target->index].region;
    uint64_t offset = column_dense_offset(column, arrival->chunk);
    struct error no_room;
    /* Even an empty sample takes a byte, so that it has an address. */
    if (column_appends(column, target)
            ? !region_append(region, MAX(arrival->bytes, 1), &offset, &no_room)
            : !region_back(region, offset, arrival->bytes, &no_room)) {
        return true;
    }
    if (!region_write(region, offset, arrival->address, arrival->bytes,
                      device_between(arrival->device, target),
                      device_is_host(target) ? NULL : arrival->copies, error)) {
        return false;
    }
    *placement =
        (struct placement){target, offset, arrival->is_framed ? (uint32_t)arrival->bytes : 0};
    return true;
}

bool column_record(struct column *column, uint64_t chunk, struct placement placement,
                   uint64_t bytes, struct picture picture)
{
    struct replica *replica = &column->replicas[placement.device->index];
    const uint64_t placed_bytes = placement.framed_bytes ? placement.framed_bytes : MAX(bytes, 1);
    if (placement.offset + placed_bytes > replica->region->limit) {
        return false;
    }
    if (replica->is_compressed) {
        column->chunks[chunk].framed_bytes = placement.framed_bytes;
    }
    column->chunks[chunk].bytes = bytes;
    column->chunks[chunk].picture = picture;
    /* The place comes last, for a daemon that takes over from one killed right here. */
    atomic_signal_fence(memory_order_release);
    replica->places[chunk] = placement.offset + 1;
    return true;
}

void column_limit(struct column *column, const struct device *device, uint64_t limit)
{
    struct replica *replica = &column->replicas[device->index];
    replica->region->limit = limit;
    for (uint64_t chunk = 0; chunk < column->chunk_count; chunk++) {
        uint64_t place = replica->places[chunk];
        if (place && place - 1 + MAX(column_placed_bytes(column, device, chunk), 1) > limit) {
            replica->places[chunk] = 0;
        }
    }
}

bool column_is_kept(const struct column *column, const struct device *device)
{
    const struct replica *replica = column->replicas ? &column->replicas[device->index] : NULL;
    return replica && (replica->is_original || replica->views);
}

void column_set_original(struct column *column, const struct device *device, bool is_original)
{
    column->replicas[device->index].is_original = is_original;
    record_replica(column, device)->is_original = is_original;
    column_settle_purpose(column, device);
}

void column_add_view(struct column *column, const struct device *device)
{
    column->replicas[device->index].views++;
    column_settle_purpose(column, device);
}

void column_remove_view(struct column *column, const struct device *device)
{
    column->replicas[device->index].views--;
    column_settle_purpose(column, device);
}

uint64_t column_bytes_on(const struct column *column, const struct device *device)
{
    const struct region *region = column->replicas ? column->replicas[device->index].region : NULL;
    return region ? region->backed : 0;
}
