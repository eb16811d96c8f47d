#include "daemon/formats/hdf5/receive.h"

#include "base/memory.h"
#include "daemon/formats/array.h"
#include "daemon/formats/hdf5/known_filters.h"
#include "daemon/formats/hdf5/report.h"

#include <stdlib.h>
#include <string.h>

#define COPY_BYTES MIB

struct reception {
    struct catalog *catalog;
    const struct source *source;
    struct hdf5_child *child;
    uint64_t stash_left;

    /* The dataset in hand, once it has been checked. */
    struct hdf5_array reported;
    struct hdf5_member *members;
    struct array array;
    uint64_t bytes;
};

static struct axes axes_of(uint32_t rank, const uint64_t *sizes)
{
    struct axes axes = {.count = rank};
    memcpy(axes.sizes, sizes, rank * sizeof *sizes);
    return axes;
}

/* False if it makes no sense. */
static bool convert_member(const struct hdf5_member *reported, uint64_t item_bytes,
                           struct member *member)
{
    if (!memchr(reported->name, 0, sizeof reported->name) ||
        !memchr(reported->problem, 0, sizeof reported->problem)) {
        return false;
    }
    if (*reported->problem) {
        *member = (struct member){.problem = reported->problem};
        return true;
    }
    if (reported->dtype >= DTYPE_COUNT || reported->rank > SAMPLE_RANK_MAX) {
        return false;
    }
    *member = (struct member){
        .dtype = (enum dtype)reported->dtype,
        .is_big_endian = reported->is_big_endian,
        .axes = axes_of(reported->rank, reported->sizes),
        .offset = reported->offset,
        .bytes = dtypes[reported->dtype].size,
    };
    return axes_scale(&member->axes, &member->bytes) && member->bytes <= item_bytes &&
           member->offset <= item_bytes - member->bytes;
}

/* Adds a field for each member of an array that begins at `place`. */
static bool add_rows(struct reception *reception, const struct extent *place, struct error *error)
{
    const struct stream stream = {.file = place->file, .offset = place->offset};
    const struct array *array = &reception->array;
    const char *dataset = reception->reported.name;
    for (uint32_t index = 0; index < reception->reported.member_count; index++) {
        const struct hdf5_member *reported = &reception->members[index];
        struct member member;
        if (!convert_member(reported, array->item_bytes, &member)) {
            return fail_nonsense(error);
        }
        const bool lacks_place =
            !member.problem && place->file == FILE_ABSENT && array->axes.sizes[0] > 0;
        const bool is_whole = member.problem || member.bytes == array->item_bytes;
        if (lacks_place || (!array->has_records && !is_whole)) {
            return fail_nonsense(error);
        }
        char *name = array->has_records ? format_text(error, "%s/%s", dataset, reported->name)
                                        : duplicate(dataset, error);
        const bool is_added =
            name && array_add_field(reception->catalog, name, &stream, array, &member, error);
        free(name);
        if (!is_added) {
            return false;
        }
    }
    return true;
}

static bool check_within(const struct reception *reception, uint64_t offset, uint64_t bytes,
                         struct error *error)
{
    const uint64_t size = reception->source->size;
    return (offset <= size && bytes <= size - offset) ||
           fail(error, ERROR_DATA,
                "it is damaged: the data of '%s' lies past its end; replace the file",
                reception->reported.name);
}

static bool receive_contiguous(struct reception *reception, struct error *error)
{
    struct extent place = {.file = reception->source->stream.file};
    return hdf5_child_read(reception->child, &place.offset, sizeof place.offset, error) &&
           check_within(reception, place.offset, reception->bytes, error) &&
           add_rows(reception, &place, error);
}

/* Moves the report's next bytes to the stash. */
static bool stash(struct reception *reception, uint64_t bytes, struct extent *place,
                  struct error *error)
{
    if (bytes > reception->stash_left) {
        return fail(error, ERROR_DATA,
                    "it is damaged: it expands to more than %s; replace the file",
                    size_text(hdf5_decoded_limit(reception->source->size)).text);
    }
    reception->stash_left -= bytes;
    *place = (struct extent){.file = reception->source->stream.file};
    if (!bytes) {
        return true;
    }
    struct buffer buffer = {0};
    bool is_done = source_stash(reception->source, NULL, bytes, place, error) &&
                   buffer_create(&buffer, reception->source->listing->watch->ledger,
                                 MIN(bytes, COPY_BYTES), error);
    for (uint64_t done = 0; is_done && done < bytes; done += COPY_BYTES) {
        const uint64_t step = MIN(bytes - done, COPY_BYTES);
        is_done =
            hdf5_child_read(reception->child, buffer.data, step, error) &&
            source_fill_stash(reception->source, place->offset + done, buffer.data, step, error);
    }
    buffer_destroy(&buffer);
    return is_done;
}

static bool receive_decoded(struct reception *reception, struct error *error)
{
    struct extent place;
    reception->child->work_bytes += reception->bytes;
    return stash(reception, reception->bytes, &place, error) && add_rows(reception, &place, error);
}

/* The only member of an array whose items are single numbers. */
static bool sole_member(const struct reception *reception, struct member *member,
                        struct error *error)
{
    return (!reception->array.has_records &&
            convert_member(reception->members, reception->array.item_bytes, member) &&
            !member->problem && member->axes.count == 0) ||
           fail_nonsense(error);
}

/* Reads a batch of at most `most` items. */
static bool read_batch(struct reception *reception, void *items, size_t item_bytes, uint64_t most,
                       uint64_t *count, struct error *error)
{
    return hdf5_child_read(reception->child, count, sizeof *count, error) &&
           (*count <= MIN(most, HDF5_BATCH_MAX) || fail_nonsense(error)) &&
           hdf5_child_read(reception->child, items, *count * item_bytes, error);
}

static bool receive_grid(struct reception *reception, struct grid *grid, struct error *error)
{
    struct member member;
    struct hdf5_grid reported;
    if (!sole_member(reception, &member, error) ||
        !hdf5_child_read(reception->child, &reported, sizeof reported, error)) {
        return false;
    }
    *grid = (struct grid){
        .dtype = member.dtype,
        .is_big_endian = member.is_big_endian,
        .rank = reception->reported.rank,
        .filter_count = reported.filter_count,
    };
    memcpy(grid->fill, reported.fill, sizeof grid->fill);
    bool is_sound = grid->filter_count <= FILTERS_MAX;
    for (uint32_t axis = 0; axis < grid->rank; axis++) {
        grid->sizes[axis] = reception->reported.sizes[axis];
        grid->chunk_sizes[axis] = reported.chunk_sizes[axis];
        grid->order[axis] = (uint8_t)axis;
        is_sound &= grid->chunk_sizes[axis] > 0 && grid->chunk_sizes[axis] <= SIZE_LIMIT;
    }
    for (uint32_t index = 0; is_sound && index < grid->filter_count; index++) {
        struct filter *filter = &grid->filters[index];
        filter->undo = hdf5_find_filter(reported.filters[index].number);
        filter->element_bytes = reported.filters[index].parameter;
        is_sound = filter->undo && (filter->undo != filter_shuffle ||
                                    filter->element_bytes == dtypes[grid->dtype].size);
    }
    return is_sound || fail_nonsense(error);
}

static bool receive_chunked(struct reception *reception, struct error *error)
{
    struct grid grid;
    if (!receive_grid(reception, &grid, error)) {
        return false;
    }
    struct field *field =
        grid_add_field(reception->catalog, reception->reported.name, &grid, error);
    if (!field) {
        return false;
    }
    const uint64_t total = field->problem ? GRID_CHUNKS_MAX : field->extent_count;
    struct hdf5_chunk chunks[HDF5_BATCH_MAX];
    for (uint64_t done = 0, count = 1; count > 0; done += count) {
        if (!read_batch(reception, chunks, sizeof *chunks, total - done, &count, error)) {
            return false;
        }
        for (uint64_t index = 0; index < count && !field->problem; index++) {
            const struct hdf5_chunk *chunk = &chunks[index];
            if (!chunk->bytes) {
                continue;
            }
            if (!check_within(reception, chunk->offset, chunk->bytes, error)) {
                return false;
            }
            field->extents[done + index] = (struct extent){
                .file = reception->source->stream.file,
                .skipped_filters = chunk->skipped_filters,
                .offset = chunk->offset,
                .bytes = chunk->bytes,
            };
        }
    }
    return true;
}

/* Appends a batch of samples to the field. Its extents grow only as samples really come. */
static bool add_samples(struct reception *reception, struct field *field, size_t *capacity,
                        const uint32_t *lengths, uint64_t count, struct error *error)
{
    const uint64_t element_bytes = dtypes[field->encoding.shape.dtype].size;
    uint64_t bytes = 0;
    for (uint64_t index = 0; index < count; index++) {
        bytes += lengths[index] * element_bytes;
    }
    struct extent place;
    if (!reserve_items(&field->extents, capacity, field->extent_count + count, sizeof place,
                       error) ||
        !stash(reception, bytes, &place, error)) {
        return false;
    }
    for (uint64_t index = 0; index < count; index++) {
        place.length = lengths[index];
        place.bytes = lengths[index] * element_bytes;
        field->extents[field->extent_count++] = place;
        place.offset += place.bytes;
    }
    return true;
}

static bool receive_ragged(struct reception *reception, struct error *error)
{
    struct member member;
    if (!sole_member(reception, &member, error)) {
        return false;
    }
    const uint64_t rows = reception->reported.sizes[0];
    if (reception->reported.rank != 1 || rows == 0) {
        return fail_nonsense(error);
    }
    const struct ledger *ledger = reception->source->listing->watch->ledger;
    if (rows > SAMPLES_MAX) {
        return fail(error, ERROR_DATA, "'%s' has more than %d rows of variable length",
                    reception->reported.name, SAMPLES_MAX);
    }
    if (catalog_bytes(reception->catalog) + rows * sizeof(struct extent) > ledger->budget / 2) {
        return fail(error, ERROR_DATA,
                    "'%s' has more rows of variable length than the host's budget can list; start "
                    "the daemon with a larger --host-memory",
                    reception->reported.name);
    }
    struct field *field = catalog_add_field(reception->catalog, reception->reported.name, error);
    if (!field) {
        return false;
    }
    field->layout = LAYOUT_SAMPLES;
    field->rows = rows;
    field->encoding.shape = (struct shape){member.dtype, 1, {SIZE_VARIES}};
    if (member.is_big_endian) {
        encoding_add(&field->encoding, codec_byte_swap);
    }

    size_t capacity = 0;
    uint32_t lengths[HDF5_BATCH_MAX];
    for (uint64_t count = 1; count > 0;) {
        const uint64_t left = rows - field->extent_count;
        if (!read_batch(reception, lengths, sizeof *lengths, left, &count, error) ||
            !add_samples(reception, field, &capacity, lengths, count, error)) {
            return false;
        }
    }
    return field->extent_count == rows || fail_nonsense(error);
}

static bool receive_array(struct reception *reception, struct error *error)
{
    struct hdf5_array *reported = &reception->reported;
    if (!hdf5_child_read(reception->child, reported, sizeof *reported, error)) {
        return false;
    }
    if (!memchr(reported->name, 0, sizeof reported->name) || reported->rank > GRID_RANK_MAX ||
        reported->member_count == 0 || reported->item_bytes > SIZE_LIMIT ||
        reported->member_count > (reported->has_records ? FIELDS_MAX : 1)) {
        return fail_nonsense(error);
    }
    reception->array = (struct array){
        .axes = axes_of(reported->rank, reported->sizes),
        .item_bytes = reported->item_bytes,
        .has_records = reported->has_records,
    };
    reception->bytes = reported->item_bytes;
    if (!axes_scale(&reception->array.axes, &reception->bytes)) {
        return fail_nonsense(error);
    }
    reception->child->work_bytes = reception->source->size + MIN(reported->chunk_bytes, SIZE_LIMIT);

    free(reception->members);
    reception->members = allocate(reported->member_count, sizeof *reception->members, error);
    return reception->members &&
           hdf5_child_read(reception->child, reception->members,
                           reported->member_count * sizeof *reception->members, error);
}

static bool receive_record(struct reception *reception, uint64_t record, struct error *error)
{
    if (record == RECORD_NOTHING) {
        return true;
    }
    if (!receive_array(reception, error)) {
        return false;
    }
    switch (record) {
    case RECORD_UNSERVED:
        return add_rows(reception, &(struct extent){.file = FILE_ABSENT}, error);
    case RECORD_CONTIGUOUS:
        return receive_contiguous(reception, error);
    case RECORD_CHUNKED:
        return receive_chunked(reception, error);
    case RECORD_DECODED:
        return receive_decoded(reception, error);
    case RECORD_RAGGED:
        return receive_ragged(reception, error);
    default:
        return fail_nonsense(error);
    }
}

static bool receive_records(struct reception *reception, struct error *error)
{
    /* The first record and the last stand for no link. */
    for (uint64_t count = 0; count < HDF5_LINKS_MAX + 2; count++) {
        uint64_t record = 0;
        if (!hdf5_child_read(reception->child, &record, sizeof record, error)) {
            return false;
        }
        if (record == RECORD_END) {
            return reception->catalog->field_count > 0 ||
                   fail(error, ERROR_DATA, "it is an HDF5 file with no datasets in it");
        }
        if (!receive_record(reception, record, error)) {
            return false;
        }
    }
    return fail(error, ERROR_DATA, "its groups have more than %d links", HDF5_LINKS_MAX);
}

bool hdf5_receive(struct catalog *catalog, const struct source *source, struct hdf5_child *child,
                  struct error *error)
{
    struct reception reception = {
        .catalog = catalog,
        .source = source,
        .child = child,
        .stash_left = hdf5_decoded_limit(source->size),
    };
    const bool is_done = receive_records(&reception, error);
    free(reception.members);
    return is_done;
}
