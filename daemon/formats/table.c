#include "daemon/formats/table.h"

#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* A line here stands for the `format_NAME` that NAME.c defines. The first to recognize wins. */
#define FORMATS(X) \
    X(tfrecord)    \
    X(webdataset)  \
    X(npy)         \
    X(safetensors) \
    X(tokens)      \
    X(nifti)       \
    X(npz)         \
    X(idx)         \
    X(zarr)        \
    X(images)      \
    X(hdf5)

#define X(name) extern const struct format format_##name;
FORMATS(X)
#undef X

#define X(name) &format_##name,
const struct format *const formats[] = {FORMATS(X) NULL};
#undef X

#define TABLE_ADVICE                                                                         \
    "it is a table, which the daemon does not read; in Python, gpufeed.open(path) reads it " \
    "once for all clients, and gpufeed.publish gives it a name that any program can open"

/* What comes in the place of a dataset, as after a download that went wrong. */
static const struct {
    const char *magic;
    const char *explanation;
} mishaps[] = {
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the data with 'git lfs pull'"},
    {"<!DOCTYPE html", "it is a web page; download the data again"},
    {"<!doctype html", "it is a web page; download the data again"},
    {"<html", "it is a web page; download the data again"},
    {"\x1f\x8b", "it is gzipped twice; gunzip it once"},
    {"\3757zXZ", "it is compressed with xz; unpack it, or use gzip"},
    {"BZh", "it is compressed with bzip2; unpack it, or use gzip"},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or use gzip"},
    {"PAR1", TABLE_ADVICE},
    {"ARROW1", TABLE_ADVICE},
};

static const char *const table_endings[] = {".csv", ".tsv", ".csv.gz", ".arrow", NULL};

static bool has_ending(const char *name, const char *const *endings)
{
    while (*endings && !name_ends_with(name, *endings)) {
        endings++;
    }
    return *endings != NULL;
}

bool format_claims(const struct format *format, const char *name)
{
    return has_ending(name, format->endings) || (format->claims && format->claims(name));
}

bool format_has_file_samples(const struct format *format, const struct options *options)
{
    return format == &format_images || format->has_volumes || options->stacks;
}

const struct format *format_suggested(const char *name)
{
    char plain[PATH_MAX];
    int length = (int)(strlen(name) - (name_ends_with(name, ".gz") ? strlen(".gz") : 0));
    snprintf(plain, sizeof plain, "%.*s", length, name);
    for (const struct format *const *format = formats; *format; format++) {
        if (format_claims(*format, plain) || format_claims(*format, name)) {
            return *format;
        }
    }
    return NULL;
}

static void explain_unrecognized(const struct source *source, const char *name, struct error *error)
{
    if (!source->head_size) {
        error_set(error, ERROR_DATA, "it is %s",
                  source->stream.packing ? "a gzip file that is empty or cut off" : "empty");
        return;
    }
    for (size_t index = 0; index < COUNT_OF(mishaps); index++) {
        if (source_begins(source, mishaps[index].magic)) {
            error_set(error, ERROR_DATA, "%s", mishaps[index].explanation);
            return;
        }
    }
    const struct format *suggested = format_suggested(name);
    if (has_ending(name, table_endings)) {
        error_set(error, ERROR_DATA, TABLE_ADVICE);
    } else if (has_ending(name, format_zarr.markers)) {
        error_set(error, ERROR_DATA,
                  "it is a Zarr store's metadata; open the folder that holds it");
    } else if (suggested == &format_tokens || source->listing->options.window) {
        error_set(error, ERROR_INVALID,
                  "it has no header or index that tells its type; if it holds raw tokens, give "
                  "theirs, as in dtype=\"uint16\"");
    } else if (suggested) {
        error_set(error, ERROR_DATA, "it is named like %s but does not begin like one",
                  suggested->description);
    } else {
        error_set(error, ERROR_DATA, "it is in none of the formats that gpufeed reads:");
        for (const struct format *const *format = formats; *format; format++) {
            error_append(error, "%s %s", format == formats ? "" : ",", (*format)->name);
        }
        error_append(error, "; if it is a table of text, open it in Python with separator=");
    }
}

static bool check_recognized(const struct source *source, const struct format *format,
                             const char *name, struct error *error)
{
    /* One array format does as well as another, but who expects rows has no use for a picture. */
    const struct format *suggested = format_suggested(name);
    if (format == &format_images && suggested && suggested != format) {
        return fail(error, ERROR_DATA, "it is named like %s but is %s", suggested->description,
                    format->description);
    }
    return !source->stream.packing || format->may_be_gzipped ||
           fail(error, ERROR_DATA, "it is %s that was gzipped; gunzip it first",
                format->description);
}

const struct format *format_recognize(const struct source *source, const char *name,
                                      struct error *error)
{
    /* Raw tokens may begin like anything, but not what is also named like it. */
    const struct format *suggested = format_suggested(name);
    if (source->listing->options.given & OPTION_DTYPE && suggested && suggested->recognizes &&
        suggested->recognizes(source)) {
        return check_recognized(source, suggested, name, error) ? suggested : NULL;
    }
    for (const struct format *const *format = formats; *format; format++) {
        if ((*format)->recognizes && (*format)->recognizes(source)) {
            return check_recognized(source, *format, name, error) ? *format : NULL;
        }
    }
    explain_unrecognized(source, name, error);
    return NULL;
}
