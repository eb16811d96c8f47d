#include "base/log.h"
#include "base/size.h"
#include "daemon/cli/command.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    JSON
};

static long long number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static struct size_text size(const json_t *object, const char *key)
{
    return size_text((uint64_t)number(object, key));
}

/* The daemon has made all strings printable. */
static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && *value ? value : "(unnamed)";
}

static void print_memory(const json_t *memory)
{
    const json_t *host = json_object_get(memory, "host");
    printf("\n%11s %11s  %s\n", "USED", "BUDGET", "MEMORY");
    printf("%11s %11s  host\n", size(host, "used").text, size(host, "budget").text);

    size_t index = 0;
    const json_t *gpu = NULL;
    json_array_foreach(json_object_get(memory, "devices"), index, gpu) {
        printf("%11s %11s  %s (%s)\n", size(gpu, "used").text, size(gpu, "budget").text,
               text(gpu, "name"), text(gpu, "uuid"));
    }
}

static void print_datasets(const json_t *datasets)
{
    if (json_array_size(datasets)) {
        printf("\n%11s %11s %11s %11s %11s  %s\n", "SAMPLES", "ON GPU", "ON HOST", "FILES", "READ",
               "DATASET");
    }
    size_t index = 0;
    const json_t *dataset = NULL;
    json_array_foreach(datasets, index, dataset) {
        printf("%11lld %11s %11s %11s %11s  %s\n", number(dataset, "samples"),
               size(dataset, "device_bytes").text, size(dataset, "host_bytes").text,
               size(dataset, "file_bytes").text, size(dataset, "bytes_read").text,
               text(dataset, "name"));
    }
}

static void print_loaders(const json_t *loaders)
{
    if (json_array_size(loaders)) {
        printf("\n%11s %11s %11s %11s %11s  %s\n", "PROCESS", "DEVICE", "BATCH", "BATCHES", "SLOTS",
               "LOADER OF");
    }
    size_t index = 0;
    const json_t *loader = NULL;
    json_array_foreach(loaders, index, loader) {
        printf("%11lld %11.11s %11lld %11lld %11s  %s\n", number(loader, "pid"),
               text(loader, "device"), number(loader, "batch_size"), number(loader, "batches"),
               size(loader, "slot_bytes").text, text(loader, "dataset"));
    }
}

static bool print_tables(const char *json)
{
    json_error_t error;
    json_t *status = json_loads(json, 0, &error);
    if (!status) {
        log_error("cannot read the daemon's status: %s", error.text);
        return false;
    }
    printf("gpufeed %s, process %lld, at %s\n", text(status, "version"), number(status, "pid"),
           text(status, "socket"));
    print_memory(json_object_get(status, "memory"));
    print_datasets(json_object_get(status, "datasets"));
    print_loaders(json_object_get(status, "loaders"));
    json_decref(status);
    return true;
}

static int show_status(const char *socket, const char *const values[FLAGS_MAX])
{
    gf_client *client = command_connect(socket);
    if (!client) {
        return EXIT_FAILURE;
    }
    char *json = NULL;
    bool shown = false;
    if (gf_client_status(client, &json) != GF_OK) {
        log_error("%s", gf_error_message());
    } else {
        shown = values[JSON] ? puts(json) >= 0 : print_tables(json);
    }
    free(json);
    gf_client_close(client);
    return shown ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the daemon's memory, datasets and loaders.",
    .flags = {[JSON] = {"json", NULL, "as JSON"}},
    .run = show_status,
};
