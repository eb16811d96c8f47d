#include "daemon/cli/verdict.h"

#include "daemon/cli/report.h"

#include <string.h>

#define RAISE_BUDGETS "raise the daemon's memory budgets"

static const char *const waits_for[CAUSES] = {
    [CAUSE_READING] = "storage",
    [CAUSE_DECODING] = "the CPU to decode",
    [CAUSE_MAKING] = "batches to be made",
    [CAUSE_MEMORY] = "memory",
};

/* Whether the loader's dataset is being read again, while no more of it gets cached. */
static bool overflows(const struct activity *activity, const struct loader_activity *loader)
{
    for (size_t index = 0; index < activity->dataset_count; index++) {
        const struct dataset_activity *dataset = &activity->datasets[index];
        const json_t *status = dataset->status;
        if (!strcmp(report_text(status, "name"), report_text(loader->status, "dataset")) &&
            dataset->read_rate > 0 && !dataset->is_growing &&
            report_number(status, "bytes_read") > report_number(status, "file_bytes")) {
            return true;
        }
    }
    return false;
}

static const char *advise(const struct activity *activity, const struct loader_activity *loader)
{
    switch (loader->cause) {
    case CAUSE_READING:
        return overflows(activity, loader)
                   ? "Its dataset does not fit in the cache: " RAISE_BUDGETS
                     ", or move the files to faster storage."
                   : "Its dataset is not cached yet. What fits is read only once, and `gpufeed "
                     "load` does that beforehand.";
    case CAUSE_DECODING:
        return overflows(activity, loader)
                   ? "Its dataset does not fit in the cache: " RAISE_BUDGETS
                     ", or give it more threads."
                   : "Its dataset is not cached yet. Run `gpufeed load` beforehand, or give the "
                     "daemon more threads.";
    case CAUSE_MAKING:
        return strcmp(report_text(loader->status, "device"), "cpu")
                   ? "Ask for smaller outputs, or spread the trainers over more GPUs. If its data "
                     "is in host memory, raise the GPU's budget."
                   : "Ask for smaller outputs, give the daemon more threads, or use a GPU.";
    default:
        return "There is no room for its batches: keep fewer of them, close other loaders, "
               "or " RAISE_BUDGETS ".";
    }
}

/* One paragraph, about the loader that waits most for this cause. */
static void explain(struct page *page, const struct activity *activity, enum cause cause)
{
    const struct loader_activity *worst = NULL;
    size_t count = 0;
    for (size_t index = 0; index < activity->loader_count; index++) {
        const struct loader_activity *loader = &activity->loaders[index];
        if (loader_is_waiting(loader) && loader->cause == cause) {
            worst = worst ? worst : loader;
            count++;
        }
    }
    if (!worst) {
        return;
    }
    char others[64] = "";
    if (count > 1) {
        snprintf(others, sizeof others, ", as %s %zu more", count > 2 ? "do" : "does", count - 1);
    }
    page_paragraph(page, "Process %lld waits %.0f%% of the time for %s%s. %s",
                   report_number(worst->status, "pid"), 100 * worst->wait_share, waits_for[cause],
                   others, advise(activity, worst));
}

void verdict_write(struct page *page, const struct activity *activity)
{
    size_t measured = 0;
    size_t moving = 0;
    size_t waiting = 0;
    for (size_t index = 0; index < activity->loader_count; index++) {
        measured += activity->loaders[index].is_measured;
        moving += activity->loaders[index].rate > 0;
        waiting += loader_is_waiting(&activity->loaders[index]);
    }
    if (!activity->loader_count) {
        page_paragraph(page, "No trainer has a loader open.");
    } else if (!measured) {
        page_paragraph(page, "Measuring...");
    } else if (!waiting) {
        page_paragraph(page, "No trainer is waiting for data: %s.",
                       moving ? "batches are ready when they are wanted"
                              : "none is taking batches");
    } else {
        page_paragraph(page, "Waiting for data: %zu of %zu loader%s.", waiting,
                       activity->loader_count, activity->loader_count > 1 ? "s" : "");
    }
    for (enum cause cause = 0; cause < CAUSES; cause++) {
        explain(page, activity, cause);
    }
}
