#include "daemon/formats/shards/shards.h"

#include "base/memory.h"
#include "base/size.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define OF "-of-"

enum {
    DIGITS_MAX = 9,
    SPLITS_LISTED_MAX = 12,
};

/* Some of a name. */
struct slice {
    const char *text;
    int size;
};

/* What "train-00003-of-01024.tfrecord" says. */
struct numbering {
    struct slice set;
    size_t number;
    size_t total;
    const char *rest;
};

static bool slices_equal(struct slice left, struct slice right)
{
    return left.size == right.size && !strncmp(left.text, right.text, (size_t)left.size);
}

static struct slice slice_of(const char *text)
{
    return (struct slice){text, (int)strlen(text)};
}

static bool parse_numbering(const char *name, struct numbering *numbering)
{
    for (const char *of = strstr(basename(name), OF); of; of = strstr(of + 1, OF)) {
        const char *number = of;
        while (number > name && isdigit((unsigned char)number[-1])) {
            number--;
        }
        const char *total = of + strlen(OF);
        const size_t digits = strspn(total, DIGITS);
        if (number < of && of - number <= DIGITS_MAX && digits > 0 && digits <= DIGITS_MAX) {
            const bool has_joint = number > name && strchr("-_.", number[-1]);
            *numbering = (struct numbering){
                .set = {name, (int)(number - name) - has_joint},
                .number = strtoul(number, NULL, 10),
                .total = strtoul(total, NULL, 10),
                .rest = total + digits,
            };
            return true;
        }
    }
    return false;
}

bool shards_name_is_numbered(const char *name)
{
    struct numbering numbering;
    return parse_numbering(name, &numbering) &&
           (!*numbering.rest || !strcasecmp(numbering.rest, ".gz"));
}

bool shards_is_named_as(const struct source *source, const struct format *format)
{
    const char *name = catalog_name(source->listing, source->stream.file);
    return format_suggested(*name ? name : source->listing->root) == format;
}

static bool find_usual_split(const char *name, struct slice *split)
{
    static const char *const words[] = {"train", "training",   "test", "testing", "val",
                                        "valid", "validation", "eval", "dev"};
    while (*name) {
        size_t size = 0;
        while (isalpha((unsigned char)name[size])) {
            size++;
        }
        for (size_t index = 0; index < COUNT_OF(words); index++) {
            if (strlen(words[index]) == size && !strncasecmp(name, words[index], size)) {
                *split = slice_of(words[index]);
                return true;
            }
        }
        name += MAX(size, 1);
    }
    return false;
}

static struct slice split_of(const char *path, bool is_tfds)
{
    const char *name = basename(path);
    const char *dash = strchr(name, '-');
    const char *ending = dash ? strstr(dash, ".tfrecord") : NULL;
    if (is_tfds && ending) {
        return (struct slice){dash + 1, (int)(ending - dash - 1)};
    }
    struct slice split;
    if (find_usual_split(name, &split)) {
        return split;
    }
    struct numbering numbering;
    return parse_numbering(name, &numbering) && numbering.set.size ? numbering.set
                                                                   : slice_of("other");
}

static void list_splits(const struct catalog *catalog, bool is_tfds, struct error *error)
{
    struct slice listed[SPLITS_LISTED_MAX];
    size_t count = 0;
    for (size_t file = 0; file < catalog->source_count; file++) {
        const struct slice split = split_of(catalog_name(catalog, file), is_tfds);
        size_t place = 0;
        while (place < count && !slices_equal(listed[place], split)) {
            place++;
        }
        if (place == SPLITS_LISTED_MAX) {
            error_append(error, " and more");
            return;
        }
        if (place == count) {
            error_append(error, "%s '%.*s'", count ? "," : "", split.size, split.text);
            listed[count++] = split;
        }
    }
}

static bool keep_split(struct catalog *catalog, bool is_tfds, struct error *error)
{
    const char *option = catalog->options.split;
    const struct slice wanted =
        option ? slice_of(option) : split_of(catalog_name(catalog, 0), is_tfds);
    size_t kept = 0;
    for (size_t file = 0; file < catalog->source_count; file++) {
        if (slices_equal(split_of(catalog_name(catalog, file), is_tfds), wanted)) {
            catalog->files[kept++] = catalog->files[file];
        } else if (!option) {
            error_set(error, ERROR_INVALID, "the folder holds several splits:");
            list_splits(catalog, is_tfds, error);
            error_append(error, "; choose one with split=, or name the files with a pattern");
            return false;
        }
    }
    if (kept == 0) {
        error_set(error, ERROR_INVALID, "the folder has no split '%s', only", option);
        list_splits(catalog, is_tfds, error);
        return false;
    }
    catalog->file_count = kept;
    catalog->source_count = kept;
    return true;
}

static int compare_numbers(const void *left, const void *right)
{
    const struct numbering *one = left;
    const struct numbering *other = right;
    if (!slices_equal(one->set, other->set)) {
        const int order =
            strncmp(one->set.text, other->set.text, (size_t)MIN(one->set.size, other->set.size));
        return order ? order : one->set.size - other->set.size;
    }
    return (one->number > other->number) - (one->number < other->number);
}

/* The shards are of one set, in order. Some writers count from 1. */
static bool check_set(const struct numbering *shards, size_t count, struct error *error)
{
    const size_t total = shards[0].total;
    const size_t first = shards[count - 1].number == total && shards[0].number > 0;
    size_t in_order = 0;
    for (size_t index = 0; index < count; index++) {
        const struct numbering *shard = &shards[index];
        if (shard->total != total || shard->number >= first + total ||
            (index > 0 && shard->number == shard[-1].number)) {
            return fail(error, ERROR_DATA,
                        "'%s' does not belong in one set with '%s'; move one of them away",
                        shard->set.text, shards[index ? index - 1 : 0].set.text);
        }
        in_order += shard->number == first + index;
    }
    if (count < total) {
        return fail(error, ERROR_DATA,
                    "it has only %zu of the %zu shards of '%.*s', and the first that is missing is "
                    "number %zu; fetch the rest, or name the files with a pattern",
                    count, total, shards[0].set.size, shards[0].set.text, first + in_order);
    }
    return true;
}

static bool check_sets(const struct catalog *catalog, struct error *error)
{
    struct numbering *shards = allocate(catalog->source_count, sizeof *shards, error);
    if (!shards) {
        return false;
    }
    size_t count = 0;
    for (size_t file = 0; file < catalog->source_count; file++) {
        count += parse_numbering(catalog_name(catalog, file), &shards[count]);
    }
    qsort(shards, count, sizeof *shards, compare_numbers);

    bool is_whole = true;
    size_t first = 0;
    for (size_t end = 1; is_whole && end <= count; end++) {
        if (end == count || !slices_equal(shards[end].set, shards[first].set)) {
            is_whole = check_set(shards + first, end - first, error);
            first = end;
        }
    }
    free(shards);
    return is_whole;
}

bool shards_choose(struct catalog *catalog, bool is_tfds, struct error *error)
{
    return keep_split(catalog, is_tfds, error) && check_sets(catalog, error);
}
