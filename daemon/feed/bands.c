#include "daemon/feed/bands.h"

#include "daemon/codecs/inflate.h"
#include "daemon/formats/rows.h"

#include <stdlib.h>
#include <string.h>

/* In Fortran order a band takes a read for each element of a row, so it is far wider. */
#define BAND_BYTES (4 * MIB)
#define FORTRAN_BAND_BYTES (256 * MIB)

struct reading {
    struct bands *bands;
    const struct column *column;
    const struct field *field;
    struct ledger *ledger;
    uint64_t plain_row_bytes; /* once inflated, before the codecs */
    uint64_t band_rows;

    struct read source;   /* all but the target of a read of the whole field */
    uint64_t consumed;    /* of the source */
    struct spool *detour; /* takes the inflated stream, if that is in Fortran order */
    uint64_t inflated;

    struct payload band;
    uint64_t first_row; /* of the band */
    uint64_t filled;
};

static bool is_fortran(const struct field *field)
{
    return encoding_has(&field->encoding, codec_transpose);
}

static uint64_t plain_bytes(const struct field *field)
{
    return field->encoding.packing ? field->encoding.kept_bytes : field->stored_bytes;
}

uint64_t bands_detour_bytes(const struct column *column)
{
    const struct field *field = column->field;
    return field->encoding.packing && is_fortran(field) ? plain_bytes(field) : 0;
}

static bool run_reads(struct reading *reading, struct read *reads, size_t count,
                      struct error *error)
{
    if (!reading->column->dataset->users) {
        return fail(error, ERROR_INTERRUPTED, "nobody waits for it any more");
    }
    read_blocking(reads, count);
    for (size_t index = 0; index < count; index++) {
        if (!read_check(&reads[index], error)) {
            return false;
        }
        reading->bands->bytes_read += reads[index].path ? reads[index].bytes : 0;
    }
    return true;
}

static struct read part_of(const struct read *whole, uint64_t offset, uint64_t bytes,
                           uint8_t *target)
{
    struct read part = *whole;
    part.offset += offset;
    part.bytes = bytes;
    part.target = target;
    return part;
}

/* ---- Bands ---- */

static bool begin_band(struct reading *reading, struct error *error)
{
    struct payload *band = &reading->band;
    band->rows = MIN(reading->band_rows, reading->field->rows - reading->first_row);
    reading->filled = 0;
    return buffer_create(&band->buffer, reading->ledger, band->rows * reading->plain_row_bytes,
                         error);
}

static bool end_band(struct reading *reading, struct error *error)
{
    struct bands *bands = reading->bands;
    struct payload *band = &reading->band;
    bool taken = encoding_decode(&reading->field->encoding, band, error) &&
                 bands->take(bands->context, reading->first_row, band, error);
    buffer_destroy(&band->buffer);
    reading->first_row += band->rows;
    bands->bytes_done += band->rows * reading->column->row_bytes / (reading->detour ? 2 : 1);
    return taken;
}

/* ---- Compressed ---- */

static bool read_stored(void *context, uint8_t *target, size_t *size, struct error *error)
{
    struct reading *reading = context;
    *size = MIN(*size, reading->source.bytes - reading->consumed);
    struct read read = part_of(&reading->source, reading->consumed, *size, target);
    reading->consumed += *size;
    return run_reads(reading, &read, 1, error);
}

static bool write_to_bands(void *context, const uint8_t *data, size_t size, struct error *error)
{
    struct reading *reading = context;
    struct buffer *buffer = &reading->band.buffer;
    while (size) {
        if (!buffer->data && !begin_band(reading, error)) {
            return false;
        }
        uint64_t length = MIN(size, buffer->size - reading->filled);
        memcpy(buffer->data + reading->filled, data, length);
        reading->filled += length;
        data += length;
        size -= length;
        if (reading->filled == buffer->size && !end_band(reading, error)) {
            return false;
        }
    }
    return true;
}

static bool write_to_detour(void *context, const uint8_t *data, size_t size, struct error *error)
{
    struct reading *reading = context;
    uint64_t offset = reading->inflated;
    reading->inflated += size;
    reading->bands->bytes_done =
        reading->inflated / reading->plain_row_bytes * reading->column->row_bytes / 2;
    return spool_write(reading->detour, offset, data, size, error);
}

/* Makes the inflated stream the source. */
static bool take_detour(struct reading *reading, struct error *error)
{
    uint64_t bytes = plain_bytes(reading->field);
    reading->detour = bytes <= ledger_room(reading->ledger, FOR_TRANSIT) / 4
                          ? spool_create_in_memory(reading->ledger, bytes, error)
                          : spool_create(&reading->column->dataset->cache->folder, bytes, error);
    const struct inflate_ends ends = {read_stored, write_to_detour, reading};
    if (!reading->detour || !inflate_stream(&reading->field->encoding, &ends, error)) {
        return false;
    }
    reading->source = (struct read){.spool = reading->detour->descriptor, .bytes = bytes};
    return true;
}

/* ---- Fortran order ---- */

/* The band's stretch of each column of the array makes a smaller array in Fortran order. */
static bool gather_band(struct reading *reading, struct error *error)
{
    const struct encoding *encoding = &reading->field->encoding;
    const struct payload *band = &reading->band;
    uint64_t item_bytes =
        encoding->record_bytes ? encoding->record_bytes : dtypes[encoding->shape.dtype].size;
    uint64_t rows = reading->field->rows;
    uint64_t stretch = band->rows == rows ? band->buffer.size : band->rows * item_bytes;
    uint64_t stretches = band->buffer.size / stretch;

    for (uint64_t first = 0; first < stretches; first += READS_MAX) {
        struct read reads[READS_MAX];
        size_t count = MIN(READS_MAX, stretches - first);
        for (size_t index = 0; index < count; index++) {
            uint64_t offset = ((first + index) * rows + reading->first_row) * item_bytes;
            reads[index] = part_of(&reading->source, offset, stretch,
                                   band->buffer.data + (first + index) * stretch);
        }
        if (!run_reads(reading, reads, count, error)) {
            return false;
        }
    }
    return true;
}

static bool read_fortran(struct reading *reading, struct error *error)
{
    bool is_sound = !reading->field->encoding.packing || take_detour(reading, error);
    while (is_sound && reading->first_row < reading->field->rows) {
        is_sound =
            begin_band(reading, error) && gather_band(reading, error) && end_band(reading, error);
    }
    return is_sound;
}

bool bands_read(struct bands *bands, struct error *error)
{
    const struct column *column = bands->column;
    const struct field *field = column->field;
    const struct catalog *catalog = column->dataset->catalog;
    char *path = catalog_path(catalog, field->file, error);
    const struct extent whole = {field->file, .offset = field->offset,
                                 .bytes = field->stored_bytes};
    struct reading reading = {
        .bands = bands,
        .column = column,
        .field = field,
        .ledger = column->dataset->ledger,
        .plain_row_bytes = plain_bytes(field) / field->rows,
        .source = extent_read(catalog, &whole, path),
    };
    uint64_t band_bytes =
        MIN(is_fortran(field) ? FORTRAN_BAND_BYTES : BAND_BYTES, reading.ledger->budget / 32);
    uint64_t chunks = band_bytes / reading.plain_row_bytes / column->chunk_rows;
    reading.band_rows = MAX(chunks, 1) * column->chunk_rows;

    const struct inflate_ends ends = {read_stored, write_to_bands, &reading};
    bool is_done = path && (is_fortran(field) ? read_fortran(&reading, error)
                                              : inflate_stream(&field->encoding, &ends, error));
    buffer_destroy(&reading.band.buffer);
    spool_destroy(reading.detour);
    free(path);
    return is_done;
}
