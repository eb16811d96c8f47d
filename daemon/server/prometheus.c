#include "daemon/server/prometheus.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum subject {
    DAEMON,
    TIER,
    DATASET,
    LOADER,
    SUBJECTS,
};

struct label {
    const char *name;
    const char *key;
};

enum {
    LABELS_MAX = 5
};

static const struct label labels_of[SUBJECTS][LABELS_MAX] = {
    [TIER] = {{"device", "uuid"}},
    [DATASET] = {{"dataset", "name"}, {"user", "user"}},
    [LOADER] = {{"loader", "id"},
                {"pid", "pid"},
                {"user", "user"},
                {"dataset", "dataset"},
                {"device", "device"}},
};

/* One without help is another series of the one before it. A name in _total is a counter's. */
static const struct metric {
    enum subject subject;
    const char *name;
    const char *key; /* a dot leads into an object */
    const char *label;
    const char *help;
} metrics[] = {
    {DAEMON, "uptime_seconds", "uptime", "", "Time since the daemon started."},
    {DAEMON, "connections", "connections", "", "Connections from clients."},
    {DAEMON, "threads", "threads", "", "Worker threads."},
    {DAEMON, "keeps_cache", "keeps_cache", "", "Whether the cache would survive a restart."},

    {TIER, "memory_used_bytes", "used", "", "Memory that is charged to a budget."},
    {TIER, "memory_budget_bytes", "budget", "", "The most that may be charged."},

    {DATASET, "dataset_samples", "samples", "", "Samples in the dataset."},
    {DATASET, "dataset_in_use", "in_use", "", "Whether a client has the dataset open."},
    {DATASET, "dataset_cached_bytes", "device_bytes", "tier=\"gpu\"",
     "What each tier holds of it."},
    {DATASET, "dataset_cached_bytes", "host_bytes", "tier=\"host\"", NULL},
    {DATASET, "dataset_cached_bytes", "folder_bytes", "tier=\"folder\"", NULL},
    {DATASET, "dataset_file_bytes", "file_bytes", "", "The size of its files."},
    {DATASET, "dataset_read_bytes_total", "bytes_read", "", "Read from storage."},

    {LOADER, "loader_batches_total", "batches", "", "Batches made."},
    {LOADER, "loader_samples_total", "samples", "", "Samples made."},
    {LOADER, "loader_misses_total", "misses", "", "Samples that were read from storage."},
    {LOADER, "loader_skipped_total", "skipped", "", "Bad samples that got a stand-in."},
    {LOADER, "loader_slot_bytes", "slot_bytes", "", "Memory that holds its batches."},
    {LOADER, "loader_wait_seconds_total", "waited_for.reading", "cause=\"reading\"",
     "Time that the client has waited for batches."},
    {LOADER, "loader_wait_seconds_total", "waited_for.decoding", "cause=\"decoding\"", NULL},
    {LOADER, "loader_wait_seconds_total", "waited_for.making", "cause=\"making\"", NULL},
    {LOADER, "loader_wait_seconds_total", "waited_for.memory", "cause=\"memory\"", NULL},
};

/* Each label is followed by a comma. */
static void write_label(FILE *stream, const char *name, const json_t *value)
{
    if (json_is_integer(value)) {
        fprintf(stream, "%s=\"%lld\",", name, json_integer_value(value));
    } else if (json_is_string(value)) {
        fprintf(stream, "%s=\"", name);
        for (const char *text = json_string_value(value); *text; text++) {
            if (strchr("\\\"\n", *text)) {
                fputc('\\', stream);
            }
            fputc(*text == '\n' ? 'n' : *text, stream);
        }
        fputs("\",", stream);
    }
}

/* Closes a memory stream, and gives its text if that is whole. */
static char *finish(FILE *stream, char **text)
{
    bool is_whole = !ferror(stream);
    if (fclose(stream) == 0 && is_whole) {
        return *text;
    }
    free(*text);
    return NULL;
}

/*
 * `things` maps labels to the list of those that have them. Several may: a dataset that was
 * replaced lives on under its name while it is open.
 */
static bool add_thing(json_t *things, enum subject subject, const char *fixed_label, json_t *thing)
{
    char *labels = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&labels, &length);
    if (!stream) {
        return false;
    }
    fputs(fixed_label, stream);
    for (size_t index = 0; index < LABELS_MAX && labels_of[subject][index].name; index++) {
        const struct label *label = &labels_of[subject][index];
        write_label(stream, label->name, json_object_get(thing, label->key));
    }
    if (!finish(stream, &labels)) {
        return false;
    }
    json_t *alike = json_object_get(things, labels);
    int result = alike ? json_array_append(alike, thing)
                       : json_object_set_new(things, labels, json_pack("[O]", thing));
    free(labels);
    return result == 0;
}

static bool add_things(json_t *things, enum subject subject, const char *fixed_label,
                       const json_t *list)
{
    size_t index = 0;
    json_t *thing = NULL;
    json_array_foreach(list, index, thing) {
        if (!add_thing(things, subject, fixed_label, thing)) {
            return false;
        }
    }
    return true;
}

static const json_t *find_value(const json_t *thing, const char *key)
{
    char name[32];
    int length = snprintf(name, sizeof name, "%.*s", (int)strcspn(key, "."), key);
    const json_t *value = json_object_get(thing, name);
    return key[length] ? json_object_get(value, key + length + 1) : value;
}

static void write_series(FILE *stream, const struct metric *metric, const char *labels, size_t copy,
                         const json_t *thing)
{
    const json_t *value = find_value(thing, metric->key);
    if (!value) {
        return;
    }
    fprintf(stream, "gpufeed_%s", metric->name);
    if (*labels) {
        fprintf(stream, "{%.*s", (int)strlen(labels) - 1, labels);
        if (copy) {
            fprintf(stream, ",copy=\"%zu\"", copy + 1);
        }
        fprintf(stream, "%s%s}", *metric->label ? "," : "", metric->label);
    }
    if (json_is_real(value)) {
        fprintf(stream, " %.6f\n", json_real_value(value));
    } else {
        fprintf(stream, " %lld\n", json_is_true(value) ? 1 : json_integer_value(value));
    }
}

static void write_metric(FILE *stream, const struct metric *metric, json_t *things)
{
    if (metric->help) {
        fprintf(stream, "# HELP gpufeed_%s %s\n# TYPE gpufeed_%s %s\n", metric->name, metric->help,
                metric->name, strstr(metric->name, "_total") ? "counter" : "gauge");
    }
    const char *labels = NULL;
    const json_t *alike = NULL;
    json_object_foreach(things, labels, alike)
    {
        for (size_t copy = 0; copy < json_array_size(alike); copy++) {
            write_series(stream, metric, labels, copy, json_array_get(alike, copy));
        }
    }
}

static char *write_all(json_t *const things[SUBJECTS])
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) {
        return NULL;
    }
    fputs("# HELP gpufeed_build_info The daemon's release.\n"
          "# TYPE gpufeed_build_info gauge\n"
          "gpufeed_build_info{version=\"" GPUFEED_VERSION "\"} 1\n",
          stream);
    for (size_t index = 0; index < COUNT_OF(metrics); index++) {
        write_metric(stream, &metrics[index], things[metrics[index].subject]);
    }
    return finish(stream, &text);
}

char *prometheus_text(json_t *status)
{
    json_t *things[SUBJECTS] = {json_object(), json_object(), json_object(), json_object()};
    const json_t *memory = json_object_get(status, "memory");
    bool has_all =
        add_thing(things[DAEMON], DAEMON, "", status) &&
        add_things(things[TIER], TIER, "tier=\"gpu\",", json_object_get(memory, "devices")) &&
        add_thing(things[TIER], TIER, "tier=\"host\",", json_object_get(memory, "host")) &&
        add_thing(things[TIER], TIER, "tier=\"folder\",", json_object_get(memory, "folder")) &&
        add_things(things[DATASET], DATASET, "", json_object_get(status, "datasets")) &&
        add_things(things[LOADER], LOADER, "", json_object_get(status, "loaders"));
    char *text = has_all ? write_all(things) : NULL;
    for (size_t index = 0; index < SUBJECTS; index++) {
        json_decref(things[index]);
    }
    return text;
}
