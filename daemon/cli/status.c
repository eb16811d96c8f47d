#include "daemon/cli/report.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    JSON
};

static void print_memory(const json_t *memory)
{
    const json_t *host = json_object_get(memory, "host");
    printf("\n%11s %11s  %s\n", "USED", "BUDGET", "MEMORY");
    printf("%11s %11s  host\n", report_size(host, "used").text, report_size(host, "budget").text);

    size_t index = 0;
    const json_t *gpu = NULL;
    json_array_foreach(json_object_get(memory, "devices"), index, gpu) {
        printf("%11s %11s  %s (%s)\n", report_size(gpu, "used").text,
               report_size(gpu, "budget").text, report_text(gpu, "name"), report_text(gpu, "uuid"));
    }
    const json_t *folder = json_object_get(memory, "folder");
    if (report_number(folder, "used")) {
        printf("%11s %11s  %s\n", report_size(folder, "used").text,
               report_size(folder, "budget").text, report_text(folder, "path"));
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
        printf("%11lld %11s %11s %11s %11s  %s\n", report_number(dataset, "samples"),
               report_size(dataset, "device_bytes").text, report_size(dataset, "host_bytes").text,
               report_size(dataset, "file_bytes").text, report_size(dataset, "bytes_read").text,
               report_text(dataset, "name"));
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
        printf("%11lld %11.11s %11lld %11lld %11s  %s\n", report_number(loader, "pid"),
               report_text(loader, "device"), report_number(loader, "batch_size"),
               report_number(loader, "batches"), report_size(loader, "slot_bytes").text,
               report_text(loader, "dataset"));
    }
}

static int show(const json_t *status, bool as_json)
{
    if (!as_json) {
        printf("gpufeed %s, process %lld, at %s\n", report_text(status, "version"),
               report_number(status, "pid"), report_text(status, "socket"));
        print_memory(json_object_get(status, "memory"));
        print_datasets(json_object_get(status, "datasets"));
        print_loaders(json_object_get(status, "loaders"));
    }
    return EXIT_SUCCESS;
}

static bool ask(const gf_client *client, const struct invocation *invocation, char **json)
{
    return succeeded(gf_client_status(client, json));
}

static int show_status(const struct invocation *invocation)
{
    const struct inquiry inquiry = {.ask = ask, .show = show};
    return inquiry_run(&inquiry, invocation, invocation->values[JSON]);
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the daemon's memory, datasets and loaders.",
    .flags = {[JSON] = {"json", NULL, "as JSON"}},
    .run = show_status,
};
