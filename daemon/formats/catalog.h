/*
 * A catalog says what fields a source has and where each sample's bytes lie. A format builds it
 * from headers and directory entries alone. After that it never changes, and any thread may read
 * it.
 */
#pragma once

#include "daemon/formats/guard.h"
#include "daemon/formats/options.h"
#include "daemon/formats/stash.h"

#include <stddef.h>
#include <sys/stat.h>

enum {
    FIELDS_MAX = 4096,
    FIELD_NAME_MAX = 1024,
    FILES_MAX = 100 * 1000 * 1000,
    SAMPLES_MAX = 1000 * 1000 * 1000, /* of a field that has an extent for each */
};

/* In place of a file's number. */
enum {
    FILE_ABSENT = 0x7fffffff, /* a chunk that was never written, or a member that a sample lacks */
    FILE_STASH = 0x7ffffffe,
};

struct extent {
    uint32_t file;
    union {
        uint32_t skipped_filters; /* of a grid's chunk: bit N stands for its filter N */
        uint32_t length;          /* of a sample whose first axis alone varies */
    };
    uint64_t offset;
    uint64_t bytes;
};

enum layout {
    LAYOUT_ROWS,    /* rows of `stored_bytes` each, from `offset` on; any of them can be read */
    LAYOUT_WHOLE,   /* `stored_bytes` at `offset` that are compressed or in Fortran order */
    LAYOUT_FILES,   /* row N is the catalog's file N */
    LAYOUT_SAMPLES, /* row N is `extents[N]`, and is decoded by itself */
    LAYOUT_GRID,    /* see grid.h */
    LAYOUT_VALUES,  /* the catalog holds the decoded rows, as it does labels */
    LAYOUT_PARTS,   /* the rows of each of `parts` in turn; see concatenate.h */
    LAYOUT_PACKED,  /* published, in the two fields before it; see cache/packed.h */
    LAYOUT_NONE,    /* published: the cache has the only copy */
};

#define PROBLEM_EMPTY "has no rows"
#define PROBLEM_SCALAR "is a single value, not an array of samples"
#define PROBLEM_RANK "has more than 16 axes; reshape it"
#define PROBLEM_SIZE "has axes that are too long"
#define USE_NUMBERS "; save it with a numeric type"
#define LENGTH_SUFFIX "_length"

/* It owns all that it points to. */
struct field {
    char *name;
    uint64_t rows;
    struct encoding encoding;
    char **classes; /* apart from the catalog's */
    size_t class_count;
    bool is_hidden;

    enum layout layout;
    uint32_t file;
    uint64_t offset;
    uint64_t stored_bytes;
    void *values;
    struct extent *extents;
    uint64_t extent_count;
    struct grid *grid;
    double expansion; /* if its shape varies: about how much larger it is cached than stored */

    struct field *parts;
    size_t part_count;
    uint64_t first_row; /* of a part, within its field */
    uint32_t source;    /* of a part: the file that it was found in */

    /* Why it cannot be served, or NULL. That is an error only for a client that selects it. */
    char *problem;
};

void field_finalize(struct field *field);

/* Gives the field encoded images for samples. The options later settle its shape. */
void field_make_images(struct field *field);

static inline bool field_is_images(const struct field *field)
{
    return encoding_has(&field->encoding, codec_image);
}

/* Whether its images are taken to be cached as JPEG, and not as pixels. */
static inline bool field_stays_coded(const struct field *field)
{
    return field_is_images(field) && field->expansion == 1;
}

struct catalog_file {
    size_t name; /* where in `names` it begins */
    uint64_t size;
    uint64_t stamp;
};

/* What a scan may use. It lets another thread confine the scan, follow it and end it. */
struct scan_watch {
    struct guard *guard; /* or NULL, for a user who may open anything */
    bool stamps_have_inodes;
    struct ledger *ledger;       /* the host's */
    struct spool_folder *folder; /* for the stash */
    unsigned threads;

    _Atomic uint64_t files;
    _Atomic uint64_t sources;      /* 0 while the files are being listed */
    _Atomic uint64_t sources_read; /* of those */
    _Atomic uint64_t bytes;        /* of a lone source, as it is stored */
    _Atomic uint64_t bytes_passed; /* of those; 0 unless the scan reads through it */
    _Atomic bool is_cancelled;
};

struct catalog {
    struct scan_watch *watch; /* only while it is being built */
    struct options options;

    /* Canonical. The file, or the folder that the files' names start from; "" for a list. */
    char *root;
    const char *format;
    const struct format *folder_format; /* which the listing of folders has settled */

    struct field *fields;
    size_t field_count;
    size_t field_capacity;

    /* First the sources, each of which gives some samples, and then the files that go with them. */
    struct catalog_file *files;
    size_t file_count;
    size_t file_capacity;
    size_t source_count;
    bool has_pairs;     /* source N goes with file `source_count` + N */
    size_t *store_ends; /* if the sources are stores: after each one's last file; see stores.h */
    bool stamps_have_inodes;
    struct stash stash;

    char *names; /* one string after another, so that a million files are one allocation */
    size_t names_size;
    size_t names_capacity;

    /* Where in `names` each sample's name begins, if samples are not files and have any. */
    size_t *keys;
    size_t key_count;
    size_t key_capacity;

    char **classes;
    size_t class_count;
    size_t class_capacity;

    /*
     * The sum of the files' times of last change, which catches a rewrite that keeps the size and
     * sets the time back. Only a new open heeds it: a chmod moves it too, and must not end a run.
     */
    uint64_t changes;
    /* The same of their modification times, which a reconnecting client heeds. */
    uint64_t modifications;

    uint64_t fingerprint; /* of sources that are not images; see source_fingerprint */

    uint64_t ignored; /* entries of a folder or an archive that are not samples */
    char *warning;    /* for the user who opens it, or NULL */
};

MUST_CHECK struct catalog *catalog_create(const char *root, struct error *error);
void catalog_destroy(struct catalog *catalog);

/* What files must be looked at through, while they are being listed. */
static inline struct guard *catalog_guard(const struct catalog *catalog)
{
    return catalog->watch ? catalog->watch->guard : NULL;
}

/* Fails once the scan has been cancelled. */
MUST_CHECK bool catalog_check_wanted(const struct catalog *catalog, struct error *error);

/* NULL if there is none of that name. */
struct field *catalog_find_field(const struct catalog *catalog, const char *name);

/* The zeroed field stays where it is only until the next is added. A name may be added once. */
MUST_CHECK struct field *catalog_add_field(struct catalog *catalog, const char *name,
                                           struct error *error);

/* Adds a field that cannot be served. `problem` goes on from "field 'x' ". */
MUST_CHECK bool catalog_add_problem(struct catalog *catalog, const char *name, const char *problem,
                                    struct error *error);

/* `name` is relative to the root, "" for the root itself, or absolute. */
MUST_CHECK bool catalog_add_file(struct catalog *catalog, const char *name,
                                 const struct stat *status, struct error *error);

/* Names the next sample. */
MUST_CHECK bool catalog_add_key(struct catalog *catalog, const char *key, struct error *error);

MUST_CHECK bool catalog_add_class(struct catalog *catalog, const char *name, struct error *error);
void catalog_forget_classes(struct catalog *catalog);

/* Sets the warning, or adds a sentence to it. */
MUST_CHECK bool catalog_warn(struct catalog *catalog, struct error *error, const char *format, ...)
    PRINTF_LIKE(3);

/* In any letter case. */
bool name_ends_with(const char *name, const char *ending);

/* The name that the file was added with. */
const char *catalog_name(const struct catalog *catalog, size_t file);

/* The file's absolute path, to be freed. */
MUST_CHECK char *catalog_path(const struct catalog *catalog, size_t file, struct error *error);

static inline const char *catalog_key(const struct catalog *catalog, size_t row)
{
    return catalog->names + catalog->keys[row];
}

/* For `return catalog_blame(...)`: puts a file's name before the message. */
bool catalog_blame(const struct catalog *catalog, size_t file, struct error *error);

static inline bool catalog_names_samples(const struct catalog *catalog, uint64_t rows)
{
    return catalog->key_count == rows || catalog->fields[0].layout == LAYOUT_FILES;
}

/* A sample's path or key, to be freed. */
MUST_CHECK char *catalog_sample_name(const struct catalog *catalog, uint64_t row,
                                     struct error *error);

/* The memory that it takes. */
uint64_t catalog_bytes(const struct catalog *catalog);

/* A hash of what the data is, as far as a catalog can tell. A copy elsewhere has the same. */
uint64_t catalog_signature(const struct catalog *catalog);

/* A hash of the stems and the lengths of a field's files, if it has several. Otherwise 0. */
uint64_t catalog_shards(const struct catalog *catalog, const struct field *field);

/* A hash of its options and its paths. It stays when the files change. */
uint64_t catalog_origin(const struct catalog *catalog);

/* A hash of the files' paths, sizes and times. It changes when any file does. */
uint64_t catalog_version(const struct catalog *catalog);
