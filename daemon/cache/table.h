/*
 * A table is what a client calls a dataset: columns of one length, under the names that it chose.
 * They may come from several datasets, and any number of tables share them. The loop owns it.
 */
#pragma once

#include "daemon/cache/cache.h"

struct member {
    char *name;
    struct column *column;
};

struct table {
    struct cache *cache;
    uint64_t token; /* random, so that one from an earlier daemon finds nothing */
    uid_t owner;    /* the user who opened it */
    uint64_t length;
    struct member *members;
    size_t member_count;
    size_t member_capacity;

    size_t references;
    struct table *prev;
    struct table *next;
};

MUST_CHECK struct table *table_create(struct cache *cache, uid_t owner, struct error *error);
struct table *table_retain(struct table *table);
void table_release(struct table *table);

/* Refuses a field that cannot be served, a name twice and a length unlike the others'. */
MUST_CHECK bool table_add(struct table *table, const char *name, struct column *column,
                          struct error *error);

/* After all others: gives each padded field its NAME_length, unless the name is taken. */
MUST_CHECK bool table_add_lengths(struct table *table, struct error *error);

/* The member that has a padded one's lengths, or NULL. */
const struct member *table_lengths(const struct table *table, const struct member *padded);

MUST_CHECK bool table_add_all(struct table *table, struct dataset *dataset, struct error *error);

MUST_CHECK const struct member *table_member(const struct table *table, const char *name,
                                             struct error *error);

/* Equal for the same fields of the same data. */
uint64_t table_signature(const struct table *table);
