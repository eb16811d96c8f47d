/* A dataset is one source's catalog with a column for each of its fields. The loop owns it. */
#pragma once

#include "daemon/cache/column.h"
#include "daemon/core/identity.h"

struct dataset {
    struct cache *cache;
    struct catalog *catalog;
    struct column *columns; /* one for each of the catalog's fields */
    struct windows *windows;
    char *name;            /* a path, or what it was published as */
    struct record *record; /* once a column has been prepared */
    uint64_t id;           /* of that */

    bool is_published;
    uid_t owner; /* of published data, which the members of `groups` may open too */
    pid_t publisher;
    struct device *home;      /* that it was published for */
    uint64_t published_bytes; /* as they count against its owner's limit */
    struct group_list groups;
    uid_t *openers; /* of files: the users who have opened them */
    size_t opener_count;
    size_t opener_capacity;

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
    bool awaits_claim;  /* and another for a restored one with no name, until it has been claimed */
    uint64_t opened_at; /* by uv_hrtime; 0 if it has not been */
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
MUST_CHECK struct dataset *dataset_create(struct cache *cache, struct catalog *catalog,
                                          const char *published_name, struct error *error);

/* Frees all but the struct itself, whose task the pool still needs. Blocks; see cache_discard. */
void dataset_empty(struct dataset *dataset);

/* For a table, which counts against the host's budget until the dataset goes. */
MUST_CHECK bool dataset_charge(struct dataset *dataset, uint64_t bytes, struct error *error);

/* Whether it was restored, and has no list of its files yet. */
bool dataset_lacks_files(const struct dataset *dataset);

/* Gives such a dataset the catalog of an equal one, which gets the other in return. */
void dataset_trade_catalogs(struct dataset *dataset, struct dataset *equal);

/* Sets `home`, and `published_bytes`, with each field in whole pages of that device's. */
void dataset_set_home(struct dataset *dataset, struct device *device);

MUST_CHECK struct column *dataset_column(const struct dataset *dataset, const char *field,
                                         struct error *error);

/* Its cache memory on a device. */
uint64_t dataset_bytes_on(const struct dataset *dataset, const struct device *device);

/* What it has in the cache folder. */
uint64_t dataset_spooled_bytes(const struct dataset *dataset);

/* Puts the file, sample or field that a row of a column comes from before the error's message. */
void dataset_blame(const struct column *column, uint64_t row, struct error *error);
