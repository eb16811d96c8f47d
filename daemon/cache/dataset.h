/* A dataset is one source's catalog with a column for each of its fields. The loop owns it. */
#pragma once

#include "daemon/cache/column.h"

struct dataset {
    struct cache *cache;
    struct catalog *catalog;
    struct column *columns; /* one for each of the catalog's fields */
    char *name;             /* a path, or what it was published as */
    bool is_published;

    uint64_t signature; /* of the data */
    uint64_t version;   /* of the files that it is in */
    uint64_t file_bytes;
    uint64_t bytes_read;

    /* The cache holds a reference for as long as opening the source would find this dataset. */
    bool is_current;
    size_t references;
    struct task disposal;
    struct dataset *prev;
    struct dataset *next;
};

/*
 * Takes the catalog, also on failure. A `published_name` makes it published; "" is no name. This
 * goes through every file, but may run on any thread, since no cache knows the dataset yet.
 */
MUST_CHECK struct dataset *dataset_create(struct catalog *catalog, const char *published_name,
                                          const struct devices *devices, struct error *error);

/* Frees all but the struct itself, whose task the pool still needs. Blocks; see cache_discard. */
void dataset_empty(struct dataset *dataset);

/* Puts the file or field that a row of a column comes from before the error's message. */
void dataset_blame(const struct column *column, uint64_t row, struct error *error);
