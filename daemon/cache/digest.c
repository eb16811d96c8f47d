#include "daemon/cache/digest.h"

#include "kernels/mix.h"

#define PIECE_BYTES_MAX (8 * MIB)
/* So that the window fits in the headroom of any budget that the data fits. */
#define PIECES_AT_LEAST 8

uint64_t digest_piece_rows(const struct column *column, uint64_t first_row)
{
    uint64_t chunk_bytes = MAX(column->chunk_rows * column->row_bytes, 1);
    uint64_t chunks =
        MAX(MIN(PIECE_BYTES_MAX / chunk_bytes, column->chunk_count / PIECES_AT_LEAST), 1);
    return MIN(chunks * column->chunk_rows, column->field->rows - first_row);
}

uint64_t digest_piece_bytes_max(const struct dataset *dataset)
{
    uint64_t bytes = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        const struct column *column = &dataset->columns[field];
        bytes = MAX(bytes, digest_piece_rows(column, 0) * column->row_bytes);
    }
    return bytes;
}

/* The digest is summed in the window's last eight bytes. */
struct segment *digest_create_window(struct device *device, uint64_t bytes, struct error *error)
{
    return segment_create_window(device, round_up(bytes, 8) + 8, error);
}

bool digest_piece(const struct segment *window, const uint8_t *piece, uint64_t bytes,
                  uint64_t *digest, struct error *error)
{
    struct device *device = window->device;
    const struct device_operations *operations = device->operations;
    const uint64_t *words = (const uint64_t *)piece;
    uint64_t *sum = (uint64_t *)(window->address + window->bytes) - 1;
    const struct launch launch = {.kernel = KERNEL_DIGEST, .digest = {words, bytes, sum}};

    /* Begun from the digest so far, which is mixed each time so that the pieces' order counts. */
    *digest = mix_in(*digest, bytes);
    return operations->copy(device, sum, digest, sizeof *sum, error) &&
           operations->launch(device, &launch, error) &&
           operations->copy(device, digest, sum, sizeof *sum, error);
}

static bool digest_cached_piece(const struct column *column, uint64_t first_row,
                                const struct segment *window, uint64_t *digest, struct error *error)
{
    struct device *device = window->device;
    uint64_t rows = digest_piece_rows(column, first_row);
    bool queued = true;
    for (uint64_t row = 0; queued && column->row_bytes && row < rows; row += column->chunk_rows) {
        uint64_t chunk = (first_row + row) / column->chunk_rows;
        const uint8_t *address = column_find(column, device, chunk);
        queued =
            device->operations->copy(device, window->address + row * column->row_bytes,
                                     address ? address : column_find(column, device->host, chunk),
                                     column_chunk_bytes(column, chunk), error);
    }
    queued =
        queued && digest_piece(window, window->address, rows * column->row_bytes, digest, error);
    return device_finish(device, queued, error);
}

bool digest_verify(const struct dataset *dataset, struct device *device, struct error *error)
{
    struct segment *window = digest_create_window(device, digest_piece_bytes_max(dataset), error);
    bool is_done = window != NULL;
    uint64_t digest = 0;
    for (size_t field = 0; is_done && field < dataset->catalog->field_count; field++) {
        const struct column *column = &dataset->columns[field];
        for (uint64_t row = 0; is_done && column->is_dense && row < column->field->rows;
             row += digest_piece_rows(column, row)) {
            is_done = digest_cached_piece(column, row, window, &digest, error);
        }
    }
    segment_destroy(window);
    return is_done && (mix_in(catalog_signature(dataset->catalog), digest) == dataset->signature ||
                       fail(error, ERROR_DATA, "its memory has been overwritten"));
}
