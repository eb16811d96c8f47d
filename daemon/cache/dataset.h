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
    uint64_t origin;    /* of the paths that were asked for */
    uint64_t version;   /* of the files that it is in */
    uint64_t file_bytes;
    uint64_t bytes_read;
    uint64_t indexed_on_gpu; /* files, so far */
    uint64_t table_bytes;    /* of the catalog and the columns' tables, in the host's ledger */
    struct ledger *ledger;

    /* The cache holds a reference for as long as opening the source would find this dataset. */
    bool is_current;
    size_t references;
    _Atomic size_t users; /* work off the loop may look whether anybody still wants it */
    uint64_t used_at;     /* by the cache's clock */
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

/* Zeroed room for a table, which counts against the host's budget until the dataset goes. */
MUST_CHECK void *dataset_allocate(struct dataset *dataset, size_t count, size_t size,
                                  struct error *error);

MUST_CHECK struct column *dataset_column(const struct dataset *dataset, const char *field,
                                         struct error *error);

/* Its cache memory on a device. */
uint64_t dataset_bytes_on(const struct dataset *dataset, const struct device *device);

/* What it has in the cache folder. */
uint64_t dataset_spooled_bytes(const struct dataset *dataset);

/* Puts the file or field that a row of a column comes from before the error's message. */
void dataset_blame(const struct column *column, uint64_t row, struct error *error);
