/*
 * From some rows of a field to the pieces of files that hold them, and from those pieces' bytes to
 * the rows in their cached form. Any thread may do either.
 */
#pragma once

#include "daemon/formats/catalog.h"
#include "daemon/io/reader.h"

/* Which of some runs has a row. Their first rows ascend, and lie `step` bytes apart in memory. */
size_t run_of_row(const uint64_t *first_rows, size_t step, size_t count, uint64_t row);

/* Rows that are decoded together. They lie in one part. */
struct stretch {
    const struct field *part; /* or the field, if it has no parts */
    uint64_t first_row;       /* within that */
    uint64_t rows;
};

/* Goes through the pieces of some rows. Set the first four members, and leave the others zero. */
struct pieces {
    const struct catalog *catalog;
    const struct field *field;
    uint64_t row;
    uint64_t end;

    struct stretch stretch;
    uint64_t index; /* of the stretch's next piece */
    uint64_t count;
};

/* False after the last. What is absent or empty makes no piece. */
bool pieces_next(struct pieces *pieces, struct extent *extent);

/* The size of them all. */
uint64_t pieces_bytes(struct pieces pieces);

/* How to read an extent, given its file's path, or NULL for the stash. It lacks only a target. */
struct read extent_read(const struct catalog *catalog, const struct extent *extent,
                        const char *path);

/*
 * Turns the pieces, which lie end to end in the payload's buffer, into the payload's rows. Where
 * the shape varies there is one row, and the picture is set. LAYOUT_WHOLE is not for this.
 */
MUST_CHECK bool rows_decode(const struct catalog *catalog, const struct field *field,
                            uint64_t first_row, struct payload *payload, struct error *error);

/* Reads the pieces into a new buffer, which is the caller's to destroy either way. Blocks. */
MUST_CHECK bool pieces_read(struct pieces pieces, struct ledger *ledger, struct buffer *buffer,
                            struct error *error);

/* The rows that are decoded, and are good or bad, together. 0 if any number will do. */
uint64_t rows_granule(const struct field *field);

/* Whether the pieces of some dense rows are those rows, with nothing to decode. */
bool rows_are_plain(const struct field *field, uint64_t first_row, uint64_t rows);

/* The size of a row's first axis, in a field that is padded. */
uint64_t row_length(const struct field *field, uint64_t row);

/* About how much all the rows take in storage. */
uint64_t rows_stored_bytes(const struct catalog *catalog, const struct field *field);

/* Puts the file, sample and field that a row comes from before the message. */
void rows_blame(const struct catalog *catalog, const struct field *field, uint64_t row,
                const char *dataset, struct error *error);

/* Puts a piece's file before the message, if rows_blame cannot know it. */
void piece_blame(const struct catalog *catalog, const struct extent *extent, struct error *error);
