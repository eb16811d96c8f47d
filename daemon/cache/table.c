#include "daemon/cache/table.h"

#include "base/memory.h"
#include "daemon/cache/windows.h"
#include "daemon/codecs/varying.h"
#include "kernels/mix.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <utlist.h>

struct table *table_create(struct cache *cache, uid_t owner, struct error *error)
{
    struct table *table = allocate(1, sizeof *table, error);
    if (!table) {
        return NULL;
    }
    if (getrandom(&table->token, sizeof table->token, 0) < 0) {
        error_set_system(error, errno, "cannot draw a token");
        free(table);
        return NULL;
    }
    table->cache = cache;
    table->owner = owner;
    DL_APPEND(cache->tables, table);
    return table_retain(table);
}

struct table *table_retain(struct table *table)
{
    table->references++;
    return table;
}

void table_release(struct table *table)
{
    if (!table || --table->references) {
        return;
    }
    DL_DELETE(table->cache->tables, table);
    for (size_t index = 0; index < table->member_count; index++) {
        dataset_release(table->members[index].column->dataset);
        free(table->members[index].name);
    }
    free(table->members);
    free(table);
}

static const struct member *find_member(const struct table *table, const char *name)
{
    for (size_t index = 0; index < table->member_count; index++) {
        if (!strcmp(table->members[index].name, name)) {
            return &table->members[index];
        }
    }
    return NULL;
}

static bool check_addition(const struct table *table, const char *name, const struct column *column,
                           struct error *error)
{
    const struct field *field = column->field;
    const char *source = column->dataset->name;
    if (field->problem) {
        return fail(error, ERROR_DATA, "%s: field '%s' %s", source, field->name, field->problem);
    }
    if (!*name || strlen(name) > FIELD_NAME_MAX || table->member_count == FIELDS_MAX) {
        return fail(error, ERROR_INVALID,
                    "a dataset has at most %d fields, with names of 1 to %d bytes", FIELDS_MAX,
                    FIELD_NAME_MAX);
    }
    if (find_member(table, name)) {
        return fail(error, ERROR_INVALID, "the field '%s' is given twice", name);
    }
    if (table->member_count && field->rows != table->length) {
        const struct member *first = &table->members[0];
        bool is_one_source = first->column->dataset == column->dataset;
        return fail(error, ERROR_DATA,
                    "%s%sfield '%s' has %" PRIu64 " samples, but field '%s' has %" PRIu64 "%s",
                    source, *source ? ": " : "", name, field->rows, first->name, table->length,
                    is_one_source ? "; choose some of one length with fields=[...]" : "");
    }
    return true;
}

bool table_add(struct table *table, const char *name, struct column *column, struct error *error)
{
    if (!check_addition(table, name, column, error) ||
        !reserve_items(&table->members, &table->member_capacity, table->member_count + 1,
                       sizeof *table->members, error)) {
        return false;
    }
    char *copy = duplicate(name, error);
    if (!copy) {
        return false;
    }
    table->members[table->member_count++] = (struct member){copy, column};
    table->length = column->field->rows;
    dataset_retain(column->dataset)->opened_at = uv_hrtime();
    return true;
}

static struct column *length_column(const struct column *padded)
{
    const struct dataset *dataset = padded->dataset;
    char name[FIELD_NAME_MAX + sizeof LENGTH_SUFFIX];
    snprintf(name, sizeof name, "%s" LENGTH_SUFFIX, padded->field->name);
    const struct field *field = shape_is_padded(&padded->field->encoding.shape)
                                    ? catalog_find_field(dataset->catalog, name)
                                    : NULL;
    return field ? &dataset->columns[field - dataset->catalog->fields] : NULL;
}

const struct member *table_lengths(const struct table *table, const struct member *padded)
{
    const struct column *lengths = length_column(padded->column);
    for (size_t index = 0; lengths && index < table->member_count; index++) {
        if (table->members[index].column == lengths) {
            return &table->members[index];
        }
    }
    return NULL;
}

bool table_add_lengths(struct table *table, struct error *error)
{
    for (size_t index = 0; index < table->member_count; index++) {
        const struct member *padded = &table->members[index];
        struct column *lengths = length_column(padded->column);
        char name[FIELD_NAME_MAX + sizeof LENGTH_SUFFIX];
        snprintf(name, sizeof name, "%s" LENGTH_SUFFIX, padded->name);
        if (lengths && !table_lengths(table, padded) && !find_member(table, name) &&
            !table_add(table, name, lengths, error)) {
            return false;
        }
    }
    return true;
}

bool table_add_all(struct table *table, struct dataset *dataset, struct error *error)
{
    const struct catalog *catalog = dataset->catalog;
    for (size_t index = 0; index < catalog->field_count; index++) {
        const struct field *field = &catalog->fields[index];
        if (!field->is_hidden && !table_add(table, field->name, &dataset->columns[index], error)) {
            if (field->problem && catalog->field_count > 1) {
                bool has_advice = strchr(field->problem, ';') != NULL;
                error_append(error, "%s leave it out with fields=[...]", has_advice ? ", or" : ";");
            }
            return false;
        }
    }
    return true;
}

const struct member *table_member(const struct table *table, const char *name, struct error *error)
{
    const struct member *member = find_member(table, name);
    if (!member) {
        error_set(error, ERROR_INVALID, "there is no field '%s'; the dataset has", name);
        for (size_t index = 0; index < table->member_count; index++) {
            error_append(error, "%s '%s'", index ? "," : "", table->members[index].name);
        }
    }
    return member;
}

uint64_t table_signature(const struct table *table)
{
    /* A sum, because the order and the names of the fields do not change what the samples are. */
    uint64_t signature = 0;
    for (size_t index = 0; index < table->member_count; index++) {
        const struct column *column = table->members[index].column;
        const struct dataset *dataset = column->dataset;
        const struct windows *windows = column->windows;
        uint64_t own =
            mix_in(dataset->signature, (uint64_t)(column_base(column) - dataset->columns));
        signature += windows ? mix_in(mix_in(own, windows->window), windows->stride) : own;
    }
    return signature;
}
