/* Fuzzes the formats: scans a bundle's files, and decodes each field's first and last rows. */
#include "base/memory.h"
#include "daemon/formats/format.h"
#include "daemon/formats/rows.h"
#include "tests/fuzz/bundle.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/verdict.h"
#include "tests/unit/decoding.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    END_ROWS = 3
};

#define BUDGET (16 * MIB)

static struct ledger ledger = {.name = "host", .option = "--host-memory", .budget = BUDGET};
static struct spool_folder spools;
static char *home;
static char *folder;

static void remove_home(void)
{
    rmdir(home);
}

static void make_home(void)
{
    struct error error;
    const char *parent = getenv("TMPDIR");
    home = format_text(&error, "%s/gpufeed-fuzz-XXXXXX", parent ? parent : "/dev/shm");
    const bool is_made = home && mkdtemp(home);
    assert(is_made);
    atexit(remove_home);
    folder = format_text(&error, "%s/files", home);
    assert(folder);
    spool_folder_open(&spools, home, (struct amount){.bytes = BUDGET});
    assert(!spools.problem.code);
}

static void decode_rows(const struct catalog *catalog, const struct field *field,
                        uint64_t first_row, uint64_t rows)
{
    struct error error = {0};
    struct payload payload = {.rows = rows};
    const struct pieces pieces = {
        .catalog = catalog,
        .field = field,
        .row = first_row,
        .end = first_row + rows,
    };
    if (pieces_read(pieces, &ledger, &payload.buffer, &error) &&
        rows_decode(catalog, field, first_row, &payload, &error)) {
        check_decoded(&field->encoding.shape, &payload);
    } else {
        check_refusal(&error);
        rows_blame(catalog, field, first_row, catalog->root, &error);
    }
    buffer_destroy(&payload.buffer);
}

static void decode_whole_field(const struct catalog *catalog, const struct field *field)
{
    struct error error = {0};
    struct payload payload = {.rows = field->rows};
    const struct pieces pieces = {.catalog = catalog, .field = field, .end = field->rows};
    if (pieces_read(pieces, &ledger, &payload.buffer, &error) &&
        decode_whole(&field->encoding, &payload, &error)) {
        check_decoded(&field->encoding.shape, &payload);
    } else {
        check_refusal(&error);
    }
    buffer_destroy(&payload.buffer);
}

static void decode_ends(const struct catalog *catalog, const struct field *field)
{
    const uint64_t rows = MIN(field->rows, END_ROWS);
    const uint64_t step = shape_varies(&field->encoding.shape) ? 1 : rows;
    for (uint64_t row = 0; row < rows; row += step) {
        decode_rows(catalog, field, row, step);
        if (field->rows > rows) {
            decode_rows(catalog, field, field->rows - rows + row, step);
        }
    }
}

static void scan(const struct bundle *bundle)
{
    struct error error = {0};
    struct scan_watch watch = {.ledger = &ledger, .folder = &spools, .threads = 1};
    const struct scan_request request = {
        .paths = (char *const[]){(char *)bundle->path},
        .count = 1,
        .options = &bundle->options,
        .watch = &watch,
    };
    struct catalog *catalog = format_scan(&request, &error);
    if (!catalog) {
        check_refusal(&error);
        return;
    }
    for (const struct field *field = catalog->fields;
         field < catalog->fields + catalog->field_count; field++) {
        if (field->problem) {
            continue;
        }
        if (field->layout == LAYOUT_WHOLE) {
            decode_whole_field(catalog, field);
        } else {
            decode_ends(catalog, field);
        }
    }
    catalog_destroy(catalog);
}

void play_dataset(uint8_t *bytes, size_t size)
{
    if (!home) {
        make_home();
    }
    struct bundle bundle;
    if (bundle_unpack(&bundle, folder, bytes, size)) {
        scan(&bundle);
    } else {
        check_refusal(&(struct error){ERROR_INVALID, "the bundle's first line is not valid"});
    }
    bundle_remove(&bundle, folder);
    assert(ledger.used == 0 && spools.ledger.used == 0);
}
