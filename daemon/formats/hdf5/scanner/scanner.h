/*
 * What the scanner's parts share. The process lives for one file and has one thread, so a failure
 * is reported on the spot and ends it.
 */
#pragma once

#include "daemon/formats/hdf5/report.h"

#define H5_USE_110_API
#include <hdf5.h>

/* The library cannot tell a feature that it does not know from damage. This takes the cause. */
#define UNREADABLE                                                        \
    "is damaged, or has features that are newer than libhdf5 " H5_VERSION \
    " (%s); replace the file, or "                                        \
    "write it with libver=(\"earliest\", \"v110\")"

#define NESTED_RUNS \
    "has a variable length within its rows; save it as a dataset with one run of numbers a row"

/* ---- sender.c ---- */

void scanner_send(const void *data, uint64_t bytes);
void scanner_send_number(uint64_t number);

/* Begins a record. */
void scanner_send_array(enum hdf5_record record, const struct hdf5_array *array,
                        const struct hdf5_member *members);

/* A whole record. The text goes on from "field 'x' ". */
void scanner_send_problem(const char *name, const char *format, ...) PRINTF_LIKE(2);

_Noreturn void scanner_quit(enum error_code code, const char *format, ...) PRINTF_LIKE(2);

/* Gives up on a damaged file. */
_Noreturn void scanner_quit_damaged(const char *cause);

/* The path of the object in hand, for messages. */
extern const char *scanner_subject;

/* The innermost cause of the failure of the library's last call. */
const char *scanner_cause(void);

/* Returns a result of the library's, or gives up if that is a failure. */
int64_t checked(int64_t result);

/* Zeroed. */
void *scanner_allocate(uint64_t count, size_t size);

/* ---- driver.c ---- */

/* Opens the scanner's file. Negative on failure. After this the library can open no other. */
hid_t scanner_open(void);

uint64_t scanner_file_size(void);

/* Finds the chunk that begins at an element. False if it is absent or cannot be found. */
bool scanner_locate_chunk(hid_t dataset, const hsize_t *start, struct hdf5_chunk *chunk);

/* ---- links.c ---- */

void scanner_walk(hid_t file);

/* ---- types.c ---- */

/* A dataset's items, as gpufeed can serve them. */
struct items {
    struct hdf5_member *members;
    uint32_t member_count;
    uint32_t served_count; /* of those, how many have no problem */
    bool has_records;
    bool is_ragged;    /* each is a run of its one member */
    bool is_as_stored; /* the members describe the file's own bytes */
    hid_t type;        /* otherwise they describe this, which the library can convert to */
    uint64_t bytes;
};

/* Records may be served as they are stored only if they `may_stay` where they lie. */
void scanner_describe_items(hid_t type, bool may_stay, struct items *items);

/* ---- dataset.c ---- */

struct dataset {
    hid_t handle;
    hid_t properties;
    hid_t space;
    hid_t type;
    struct items items;
    struct hdf5_array array;
    bool is_chunked;
    hsize_t chunk_sizes[H5S_MAX_RANK];
};

/* Sends one record. */
void scanner_report_dataset(hid_t handle, const char *name);

/* ---- chunks.c ---- */

/* `name` may be NULL. */
struct hdf5_filter scanner_filter_at(const struct dataset *dataset, unsigned index, char *name,
                                     size_t name_size);

/* Sends one record, if the chunk engine can read the dataset. */
bool scanner_report_chunks(const struct dataset *dataset);

/* ---- decode.c ---- */

/* Sends one record, with the data as the library decodes it. */
void scanner_report_decoded(const struct dataset *dataset);

/* ---- plugins.c ---- */

/* Gives the library the chunk engine's filters, for chunks of about this size. */
void scanner_lend_filters(uint64_t chunk_bytes);
