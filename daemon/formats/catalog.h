/*
 * A catalog says what fields a source has and where each sample's bytes lie. A format builds it
 * from headers and directory entries alone. After that it never changes, and any thread may read
 * it.
 */
#pragma once

#include "daemon/codecs/codec.h"
#include "daemon/formats/guard.h"

#include <stddef.h>
#include <sys/stat.h>

enum {
    FIELDS_MAX = 4096,
    FIELD_NAME_MAX = 1024,
    FILES_MAX = 100 * 1000 * 1000,
};

enum layout {
    LAYOUT_ROWS,   /* rows of `stored_bytes` each, from `offset` on; any of them can be read */
    LAYOUT_WHOLE,  /* `stored_bytes` at `offset` that are compressed or in Fortran order */
    LAYOUT_FILES,  /* row N is the catalog's file N */
    LAYOUT_VALUES, /* the catalog holds the decoded rows, as it does labels */
    LAYOUT_NONE,   /* published: the cache has the only copy */
};

struct field {
    char *name;
    uint64_t rows;
    struct encoding encoding;

    enum layout layout;
    size_t file;
    uint64_t offset;
    uint64_t stored_bytes;
    void *values;

    /* Why it cannot be served, or NULL. That is an error only for a client that selects it. */
    char *problem;
};

struct catalog_file {
    size_t name; /* where in `names` it begins */
    uint64_t size;
    uint64_t stamp;
};

/* Lets another thread confine a scan, follow it and end it. */
struct scan_watch {
    struct guard *guard; /* or NULL, for a user who may open anything */
    bool stamps_have_inodes;
    _Atomic uint64_t files;
    _Atomic bool is_cancelled;
};

struct catalog {
    struct scan_watch *watch; /* only while it is being built, and perhaps not then */

    /* Canonical. The file, or the folder that the files' names start from; "" for a list. */
    char *root;
    const char *format;

    struct field *fields;
    size_t field_count;
    size_t field_capacity;

    struct catalog_file *files;
    size_t file_count;
    size_t file_capacity;
    bool stamps_have_inodes;

    char *names; /* one string after another, so that a million files are one allocation */
    size_t names_size;
    size_t names_capacity;

    char **classes;
    size_t class_count;
    size_t class_capacity;

    /*
     * The sum of the files' times of last change, which catches a rewrite that keeps the size and
     * sets the time back. Only a new open heeds it: a chmod moves it too, and must not end a run.
     */
    uint64_t changes;
    uint64_t
        modifications; /* the same of their modification times, which a reconnecting client heeds */

    uint64_t fingerprint; /* of a source that is one file; see source_fingerprint */

    uint64_t ignored; /* entries of a folder that are not samples */
    char *warning;    /* for the user who opens it, or NULL */
};

MUST_CHECK struct catalog *catalog_create(const char *root, struct error *error);
void catalog_destroy(struct catalog *catalog);

/* What a format must open and look at files through. */
static inline struct guard *catalog_guard(const struct catalog *catalog)
{
    return catalog->watch ? catalog->watch->guard : NULL;
}

/* The zeroed field stays where it is only until the next is added. A name may be added once. */
MUST_CHECK struct field *catalog_add_field(struct catalog *catalog, const char *name,
                                           struct error *error);

/* `name` is relative to the root, "" for the root itself, or absolute in a list. */
MUST_CHECK bool catalog_add_file(struct catalog *catalog, const char *name,
                                 const struct stat *status, struct error *error);

MUST_CHECK bool catalog_add_class(struct catalog *catalog, const char *name, struct error *error);

/* Sets the warning, or adds a sentence to it. */
MUST_CHECK bool catalog_warn(struct catalog *catalog, struct error *error, const char *format, ...)
    PRINTF_LIKE(3);

/* The name that the file was added with. */
const char *catalog_name(const struct catalog *catalog, size_t file);

/* The file's absolute path, to be freed. */
MUST_CHECK char *catalog_path(const struct catalog *catalog, size_t file, struct error *error);

/* The memory that it takes. */
uint64_t catalog_bytes(const struct catalog *catalog);

/* A hash of what the data is, as far as a catalog can tell. A copy elsewhere has the same. */
uint64_t catalog_signature(const struct catalog *catalog);

/* A hash of its folder or file, or of the paths in its list. It stays when they change. */
uint64_t catalog_origin(const struct catalog *catalog);

/* A hash of the files' paths, sizes and times. It changes when any file does. */
uint64_t catalog_version(const struct catalog *catalog);

struct extent {
    size_t file;
    uint64_t offset;
    uint64_t bytes;
};

/*
 * Where the stored bytes of some rows lie, for a field that is in files. LAYOUT_WHOLE must be
 * asked for all its rows, and LAYOUT_FILES for one.
 */
struct extent catalog_locate(const struct catalog *catalog, const struct field *field,
                             uint64_t first_row, uint64_t rows);
