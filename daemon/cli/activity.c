#include "daemon/cli/activity.h"

#include "base/memory.h"
#include "daemon/cli/report.h"

#include <stdlib.h>
#include <string.h>

/* Less is within what a trainer's own pace varies by. */
#define NOTABLE_WAIT_SHARE 0.05

const char *const cause_names[CAUSES] = {"reading", "decoding", "making", "memory"};

static double growth(const json_t *before, const json_t *now, const char *key)
{
    return json_number_value(json_object_get(now, key)) -
           json_number_value(json_object_get(before, key));
}

static bool agree_on(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

/* Names may repeat, so the nth of a name is matched with the nth. */
static const json_t *find_earlier(const json_t *before, const json_t *now, size_t position,
                                  const char *key)
{
    const json_t *wanted = json_array_get(now, position);
    size_t namesakes = 0;
    for (size_t index = 0; index < position; index++) {
        namesakes += agree_on(json_array_get(now, index), wanted, key);
    }
    for (size_t index = 0; index < json_array_size(before); index++) {
        if (agree_on(json_array_get(before, index), wanted, key) && !namesakes--) {
            return json_array_get(before, index);
        }
    }
    return NULL;
}

static struct loader_activity measure_loader(const json_t *before, const json_t *now,
                                             double seconds)
{
    struct loader_activity loader = {.status = now};
    double samples = growth(before, now, "samples");
    if (!before || !agree_on(before, now, "pid") || samples < 0) {
        return loader;
    }
    loader.is_measured = true;
    loader.rate = samples / seconds;
    loader.miss_share = samples > 0 ? MIN(MAX(growth(before, now, "misses") / samples, 0), 1) : 0;
    loader.wait_share = MIN(MAX(growth(before, now, "waited") / seconds, 0), 1);

    double longest = 0;
    for (enum cause cause = 0; cause < CAUSES; cause++) {
        double waited = growth(json_object_get(before, "waited_for"),
                               json_object_get(now, "waited_for"), cause_names[cause]);
        if (waited > longest) {
            longest = waited;
            loader.cause = cause;
        }
    }
    return loader;
}

static struct dataset_activity measure_dataset(const json_t *before, const json_t *now,
                                               double seconds)
{
    struct dataset_activity dataset = {.status = now};
    double bytes_read = growth(before, now, "bytes_read");
    if (before && bytes_read >= 0) {
        dataset.is_measured = true;
        dataset.read_rate = bytes_read / seconds;
        dataset.is_growing =
            growth(before, now, "device_bytes") + growth(before, now, "host_bytes") > 0;
    }
    return dataset;
}

bool loader_is_waiting(const struct loader_activity *loader)
{
    return loader->wait_share >= NOTABLE_WAIT_SHARE;
}

/* Slight waits do not count, or the rows would change places in every frame. */
static int compare_loaders(const void *one, const void *other)
{
    const struct loader_activity *first = one;
    const struct loader_activity *second = other;
    if ((loader_is_waiting(first) || loader_is_waiting(second)) &&
        first->wait_share != second->wait_share) {
        return first->wait_share > second->wait_share ? -1 : 1;
    }
    return report_number(first->status, "id") < report_number(second->status, "id") ? -1 : 1;
}

static int compare_datasets(const void *one, const void *other)
{
    const json_t *first = ((const struct dataset_activity *)one)->status;
    const json_t *second = ((const struct dataset_activity *)other)->status;
    int order = json_is_true(json_object_get(second, "in_use")) -
                json_is_true(json_object_get(first, "in_use"));
    return order ? order : strcmp(report_text(first, "name"), report_text(second, "name"));
}

bool activity_measure(struct activity *activity, const json_t *before, const json_t *now,
                      struct error *error)
{
    const json_t *loaders = json_object_get(now, "loaders");
    const json_t *datasets = json_object_get(now, "datasets");
    *activity = (struct activity){
        .status = now,
        .loader_count = json_array_size(loaders),
        .dataset_count = json_array_size(datasets),
    };
    activity->loaders = allocate(activity->loader_count, sizeof *activity->loaders, error);
    activity->datasets = allocate(activity->dataset_count, sizeof *activity->datasets, error);
    if (!activity->loaders || !activity->datasets) {
        return false;
    }

    /* Counters start again with the daemon, which in a container may get the same number. */
    double seconds = growth(before, now, "uptime");
    if (seconds <= 0 || !agree_on(before, now, "pid")) {
        before = NULL;
    }
    for (size_t index = 0; index < activity->loader_count; index++) {
        const json_t *earlier =
            find_earlier(json_object_get(before, "loaders"), loaders, index, "id");
        activity->loaders[index] = measure_loader(earlier, json_array_get(loaders, index), seconds);
    }
    for (size_t index = 0; index < activity->dataset_count; index++) {
        const json_t *earlier =
            find_earlier(json_object_get(before, "datasets"), datasets, index, "name");
        activity->datasets[index] =
            measure_dataset(earlier, json_array_get(datasets, index), seconds);
    }
    qsort(activity->loaders, activity->loader_count, sizeof *activity->loaders, compare_loaders);
    qsort(activity->datasets, activity->dataset_count, sizeof *activity->datasets,
          compare_datasets);
    return true;
}

void activity_destroy(struct activity *activity)
{
    free(activity->loaders);
    free(activity->datasets);
}
