/* For the tests of formats: each runs in an empty folder of its own, and scans what it writes. */
#pragma once

#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/format.h"
#include "daemon/formats/rows.h"
#include "tests/unit/decoding.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

/* A string literal as the two arguments `data, size`. */
#define BYTES(literal) literal, sizeof(literal) - 1

#define NPY_HEADER(type, order, shape) \
    "{'descr': " type ", 'fortran_order': " order ", 'shape': " shape ", }"

static char folder[PATH_MAX];
static int first_free_descriptor;
static struct catalog *catalog;
static struct error error;

/* A leak shows as a change in the lowest free descriptor. */
static inline int find_free_descriptor(void)
{
    int descriptor = dup(STDOUT_FILENO);
    close(descriptor);
    return descriptor;
}

static inline int enter_folder(void **state)
{
    (void)state;
    char name[] = P_tmpdir "/gpufeed-test-XXXXXX";
    first_free_descriptor = find_free_descriptor();
    return !mkdtemp(name) || !realpath(name, folder) || chdir(folder) != 0;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static inline int leave_folder(void **state)
{
    (void)state;
    catalog_destroy(catalog);
    catalog = NULL;
    return chdir("/") != 0 || nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 ||
           find_free_descriptor() != first_free_descriptor;
}

/* Makes the folders on the way too. */
static inline void write_file(const char *path, const void *data, size_t size)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0755);
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_int_equal(write(descriptor, data, size), size);
    close(descriptor);
}

static inline void write_gzipped(const char *path, const void *data, size_t size)
{
    gzFile file = gzopen(path, "wb");
    assert_int_equal(gzwrite(file, data, (unsigned)size), size);
    assert_int_equal(gzclose(file), Z_OK);
}

struct npy {
    uint8_t bytes[1024];
    size_t size;
};

/* The header is padded with spaces and a newline to a multiple of 64 bytes, as by NumPy. */
static inline struct npy make_npy(uint8_t version, const char *header, const void *data,
                                  size_t size)
{
    const size_t start = version == 1 ? 10 : 12;
    const size_t end = round_up(start + strlen(header) + 1, 64);
    const size_t length = end - start;
    struct npy npy = {
        .bytes = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, (uint8_t)length,
                  (uint8_t)(length >> 8)},
        .size = end + size,
    };
    assert_true(npy.size < sizeof npy.bytes);
    snprintf((char *)npy.bytes + start, sizeof npy.bytes - start, "%-*s\n", (int)length - 1,
             header);
    memcpy(npy.bytes + end, data, size);
    return npy;
}

static inline struct catalog *scan_paths(char *const *paths, size_t count, bool is_list)
{
    struct ledger ledger = {.budget = GIB};
    struct scan_watch watch = {.ledger = &ledger};
    return format_scan(&(struct scan_request){paths, count, is_list, .watch = &watch}, &error);
}

static inline struct catalog *scan_path(const char *path)
{
    return scan_paths((char *[]){(char *)path}, 1, false);
}

static inline void scan(const char *path)
{
    catalog_destroy(catalog);
    catalog = scan_path(path);
    if (!catalog) {
        fail_msg("%s", error.message);
        abort();
    }
}

static inline void assert_refused(const char *path, enum error_code code, const char *message)
{
    assert_null(scan_path(path));
    assert_string_equal(error.message, message);
    assert_int_equal(error.code, code);
}

/* `description` is like "data: 2 of uint8 (3,)". */
static inline void assert_field(size_t index, const char *description, enum layout layout)
{
    assert_true(index < catalog->field_count);
    const struct field *field = &catalog->fields[index];
    const struct shape *shape = &field->encoding.shape;
    char actual[256];
    snprintf(actual, sizeof actual, "%s: %ju of %s %s", field->name, (uintmax_t)field->rows,
             dtypes[shape->dtype].name, shape_text(shape).text);
    assert_null(field->problem);
    assert_string_equal(actual, description);
    assert_int_equal(field->layout, layout);
}

static inline void assert_problem(size_t index, const char *name, const char *problem)
{
    assert_true(index < catalog->field_count);
    assert_string_equal(catalog->fields[index].name, name);
    assert_non_null(catalog->fields[index].problem);
    assert_string_equal(catalog->fields[index].problem, problem);
}

/* Reads and decodes a field from `first_row` to its end, as the daemon would. */
static inline void assert_rows(size_t index, uint64_t first_row, const void *expected, size_t size)
{
    const struct field *field = &catalog->fields[index];
    struct ledger ledger = {.budget = MIB};
    struct payload payload = {.rows = field->rows - first_row};
    assert_true(pieces_read((struct pieces){catalog, field, first_row, .end = field->rows}, &ledger,
                            &payload.buffer, &error));
    assert_true(decode_whole(&field->encoding, &payload, &error));
    assert_int_equal(payload.buffer.size, size);
    assert_memory_equal(payload.buffer.data, expected, size);
    buffer_destroy(&payload.buffer);
}
