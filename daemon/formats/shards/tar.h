/* Goes once through a tar file's members, and tells where their data can be read later. */
#pragma once

#include "daemon/formats/source.h"

/* An extent's length has 32 bits. */
#define TAR_MEMBER_BYTES_MAX UINT32_MAX

struct tar {
    struct source *source;
    struct archive *archive;
    struct buffer input;
    struct buffer output;    /* on its way to the stash */
    uint64_t position;       /* of the stream */
    uint64_t members_end;    /* where the last good member's blocks end */
    bool has_ended;          /* the stream has */
    struct error read_error; /* libarchive's callbacks cannot return one */
};

/* The names are bytes as the writer gave them, and last until the next member. */
struct tar_member {
    const char *name; /* NULL after the last */
    const char *link; /* the earlier member that it is a hard link to, or NULL */
    bool is_file;
    bool is_folder;
    uint64_t offset;
    uint64_t bytes;
};

bool tar_is_recognized(const struct source *source);

/* Whether it looks like an archive that was closed with no member in it. */
bool tar_is_empty(const struct source *source);

/* It must stay where it is, and be closed either way. */
MUST_CHECK bool tar_open(struct tar *tar, struct source *source, struct error *error);
void tar_close(struct tar *tar);

MUST_CHECK bool tar_next(struct tar *tar, struct tar_member *member, struct error *error);

/* Locates the data of the member in hand, and reads the first `head_size` bytes, which it has. */
MUST_CHECK bool tar_locate(struct tar *tar, const struct tar_member *member, uint8_t *head,
                           size_t head_size, struct extent *extent, struct error *error);
