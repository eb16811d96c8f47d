#include "daemon/cli/dashboard.h"

#include "daemon/cli/report.h"
#include "daemon/cli/verdict.h"

#include <pwd.h>
#include <stdarg.h>

#define UNKNOWN "-"

/* A GPU goes by the beginning of its UUID. */
#define LOADER_COLUMNS "%7s %-8.8s %-8.8s %9s %6s %5s %-8s "
#define DATASET_COLUMNS "%11s %10s %10s %10s %10s "
#define MEMORY_COLUMNS "%10s %10s [%-20.*s] "
#define FULL_BAR "####################"

struct cell {
    char text[40];
};

static struct cell cell(const char *format, ...) PRINTF_LIKE(1);

static struct cell cell(const char *format, ...)
{
    struct cell result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static struct cell user_cell(long long id)
{
    const struct passwd *user = getpwuid((uid_t)id);
    return user ? cell("%s", user->pw_name) : cell("%lld", id);
}

static struct cell duration_cell(long long seconds)
{
    long long minutes = seconds / 60;
    long long hours = minutes / 60;
    return hours < 24 ? cell("%lld:%02lld:%02lld", hours, minutes % 60, seconds % 60)
                      : cell("%lldd %lldh", hours / 24, hours % 24);
}

static void write_loader(struct page *page, const struct activity *activity, size_t index)
{
    const struct loader_activity *loader = &activity->loaders[index];
    const json_t *status = loader->status;
    page_row(page, report_text(status, "dataset"), LOADER_COLUMNS,
             cell("%lld", report_number(status, "pid")).text,
             user_cell(report_number(status, "user")).text, report_text(status, "device"),
             loader->is_measured ? cell("%.0f", loader->rate).text : UNKNOWN,
             loader->rate > 0 ? cell("%.0f%%", 100 * (1 - loader->miss_share)).text : UNKNOWN,
             loader->is_measured ? cell("%.0f%%", 100 * loader->wait_share).text : UNKNOWN,
             loader_is_waiting(loader) ? cause_names[loader->cause] : UNKNOWN);
}

static void write_dataset(struct page *page, const struct activity *activity, size_t index)
{
    const struct dataset_activity *dataset = &activity->datasets[index];
    const json_t *status = dataset->status;
    page_row(page, report_text(status, "name"), DATASET_COLUMNS,
             cell("%lld", report_number(status, "samples")).text,
             report_size(status, "device_bytes").text, report_size(status, "host_bytes").text,
             report_size(status, "file_bytes").text,
             dataset->is_measured ? size_text((uint64_t)dataset->read_rate).text : UNKNOWN);
}

static void write_budget(struct page *page, const json_t *tier, const char *kind, const char *name)
{
    double budget = (double)MAX(report_number(tier, "budget"), 1);
    double share = MIN((double)report_number(tier, "used") / budget, 1);
    page_row(page, name, MEMORY_COLUMNS "%-8.8s ", report_size(tier, "used").text,
             report_size(tier, "budget").text, (int)(share * (sizeof FULL_BAR - 1) + 0.5), FULL_BAR,
             kind);
}

/* The host, each GPU, and the cache folder. */
static void write_tier(struct page *page, const struct activity *activity, size_t index)
{
    const json_t *memory = json_object_get(activity->status, "memory");
    const json_t *folder = json_object_get(memory, "folder");
    const json_t *gpu = json_array_get(json_object_get(memory, "devices"), index - 1);
    if (!index) {
        write_budget(page, json_object_get(memory, "host"), "host", "RAM");
    } else if (gpu) {
        write_budget(page, gpu, report_text(gpu, "uuid"), report_text(gpu, "name"));
    } else {
        write_budget(page, folder, "folder", report_text(folder, "path"));
    }
}

static size_t count_tiers(const json_t *memory)
{
    bool uses_folder = report_number(json_object_get(memory, "folder"), "used") > 0;
    return 1 + json_array_size(json_object_get(memory, "devices")) + uses_folder;
}

typedef void row_writer(struct page *page, const struct activity *activity, size_t index);

static void write_rows(struct page *page, const struct activity *activity, row_writer *write_row,
                       size_t count, size_t most)
{
    size_t shown = count <= most ? count : most - 1;
    for (size_t index = 0; index < shown; index++) {
        write_row(page, activity, index);
    }
    if (shown < count) {
        page_line(page, "    and %zu more", count - shown);
    }
}

void dashboard_write(struct page *page, const struct activity *activity, size_t rows)
{
    const json_t *status = activity->status;
    long long connections = report_number(status, "connections");
    double uptime = json_number_value(json_object_get(status, "uptime"));
    page_row(page, report_text(status, "socket"),
             "gpufeed %s, process %lld, up %s, %lld connection%s, ", report_text(status, "version"),
             report_number(status, "pid"), duration_cell((long long)uptime).text, connections,
             connections == 1 ? "" : "s");
    page_gap(page);
    verdict_write(page, activity);

    if (activity->loader_count) {
        page_gap(page);
        page_line(page, LOADER_COLUMNS "LOADER OF", "PROCESS", "USER", "DEVICE", "SAMPLES/S",
                  "CACHED", "WAITS", "FOR");
        write_rows(page, activity, write_loader, activity->loader_count, rows);
    }
    if (activity->dataset_count) {
        page_gap(page);
        page_line(page, DATASET_COLUMNS "DATASET", "SAMPLES", "ON GPU", "ON HOST", "FILES",
                  "READ/S");
        write_rows(page, activity, write_dataset, activity->dataset_count, rows);
    }
    page_gap(page);
    page_line(page, "%10s %10s %22s MEMORY", "USED", "BUDGET", "");
    write_rows(page, activity, write_tier, count_tiers(json_object_get(status, "memory")), rows);
}
