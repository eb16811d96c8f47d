/*
 * Finds where the members of a zip file lie, so that they can be read in place. libzip does not
 * tell that, and the minizip of Debian 12 misreads zip64 sizes and offsets.
 */
#pragma once

#include "daemon/formats/stream.h"

#include <zlib.h>

enum {
    ZIP_STORED = 0,
    ZIP_DEFLATED = 8,
};

struct zip {
    int descriptor;
    uint64_t size;
    uint64_t next_entry;
    uint64_t entries_left;
};

struct zip_member {
    char name[UINT16_MAX + 1];
    bool is_encrypted;
    uint16_t method;
    uint32_t checksum;
    uint64_t size;
    uint64_t stored_bytes;
    uint64_t header_offset;
};

/* Must not move while it is open. */
struct zip_reader {
    struct stream stream;
    const struct zip *zip;
    uint64_t consumed;
    z_stream inflater;
    uint8_t input[4096];
};

/* Borrows the descriptor, so there is nothing to close. */
MUST_CHECK bool zip_open(struct zip *zip, int descriptor, uint64_t size, struct error *error);

/* Reads an entry of the directory. One must be left. */
MUST_CHECK bool zip_next(struct zip *zip, struct zip_member *member, struct error *error);

/* Opens a member that is stored or deflated, and not encrypted. */
MUST_CHECK bool zip_reader_open(struct zip_reader *reader, const struct zip *zip,
                                const struct zip_member *member, struct error *error);
void zip_reader_close(struct zip_reader *reader);
