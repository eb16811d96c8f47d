/*
 * What a format gives to the table in table.c. Most formats only scan one file; format.c does that
 * for each of a list's or a folder's, several at once, and concatenates what they find.
 */
#pragma once

#include "daemon/formats/catalog.h"
#include "daemon/formats/source.h"

/* The files beneath a store, or beneath a folder in one. They are in the order of strcmp. */
struct store {
    size_t first;
    size_t end;
    size_t prefix; /* the length of its path with a slash, which all its files' names begin with */
};

struct format {
    const char *name;
    const char *description;    /* for messages: "an npy file" */
    const char *const *endings; /* of its files' names, up to a NULL */
    unsigned options;           /* that it takes */
    bool may_be_gzipped;
    bool fills_folders; /* a folder of its files is one dataset */
    /* Its samples may differ in shape from file to file, and a file may lack a field. */
    bool is_loose;
    /* Each file is one sample, whose first three axes vary together, and folders are classes. */
    bool has_volumes;

    /* Optional: whether a name with none of the endings is one of its files' all the same. */
    bool (*claims)(const char *name);

    bool (*recognizes)(const struct source *source);

    /* Adds one file's fields, keys and warnings. The caller names the file in errors. */
    bool (*scan)(struct catalog *catalog, struct source *source, struct error *error);

    /*
     * Optional. A folder's files have been listed, and are all sources. It may drop some, and add
     * others after `source_count`, looking at them through the guard. It reads none of them.
     */
    bool (*choose)(struct catalog *catalog, struct error *error);

    /* Optional: has the last word on the whole catalog, before images and lengths are settled. */
    bool (*finish)(struct catalog *catalog, struct error *error);

    /*
     * For a format whose unit is a folder, in place of `recognizes` and `scan`: the names, up to a
     * NULL, of which any marks such a folder, as do its endings. All files beneath it are listed,
     * and `scan_store` makes fields of them. It changes `listing` only if that is the catalog.
     */
    const char *const *markers;
    bool (*scan_store)(struct catalog *catalog, struct catalog *listing, struct store store,
                       struct error *error);
};

/* Whether each file is one sample, and so folders are classes. */
bool format_has_file_samples(const struct format *format, const struct options *options);

/* All formats, up to a NULL. */
extern const struct format *const formats[];

/* Whether the name is one of the format's, in any letter case. */
bool format_claims(const struct format *format, const char *name);

/* The format that a name suggests, with or without ".gz" after it, or NULL. */
const struct format *format_suggested(const char *name);

/* The format that a file's content shows. `name` helps to explain why there is none. */
MUST_CHECK const struct format *format_recognize(const struct source *source, const char *name,
                                                 struct error *error);
