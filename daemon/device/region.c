#include "daemon/device/region.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A shuffled batch begins every segment of an array, so past this it would wait for their pages. */
#define POPULATED_BYTES_MAX (4 * GIB)
#define RETRY_NANOSECONDS UINT64_C(10000000000)

enum {
    /* A part-filled segment wastes no more than this share of the data, or of the budget. */
    SEGMENTS_AT_LEAST = 32,
    /* Past this many, segments grow, so that a size that is only claimed makes no vast table. */
    SEGMENTS_AT_MOST = 1 << 20,
};

uint64_t region_choose_segment_bytes(const struct device *device, uint64_t expected)
{
    uint64_t share =
        MIN(MAX(expected / SEGMENTS_AT_LEAST, 2 * MIB), device->ledger.budget / SEGMENTS_AT_LEAST);
    share -= share > HUGE_PAGE_BYTES ? share % HUGE_PAGE_BYTES : 0;
    return round_up(clamp(share, 1, SEGMENT_BYTES_MAX), device->granularity);
}

struct region *region_create(struct device *device, const char *name, uint64_t capacity,
                             uint64_t segment_bytes, struct error *error)
{
    struct region *region = allocate(1, sizeof *region, error);
    if (!region) {
        return NULL;
    }
    snprintf(region->name, sizeof region->name, "%s", name);
    region->device = device;
    region->capacity = round_up(capacity, device->granularity);
    region->limit = region->capacity;
    region->purpose = FOR_CACHE;
    region->segment_bytes =
        MAX(segment_bytes, round_up(capacity / SEGMENTS_AT_MOST, device->granularity));
    region->segment_count = divide_up(region->capacity, region->segment_bytes);
    region->segments = allocate(region->segment_count, sizeof *region->segments, error);
    if (!region->segments) {
        free(region);
        return NULL;
    }
    pthread_mutex_init(&region->mutex, NULL);
    return region;
}

struct keepsake region_keepsake(const struct region *region, size_t index)
{
    const struct segment *segment = region->segments[index];
    struct keepsake keepsake = {.descriptor = segment ? segment->descriptor : -1};
    snprintf(keepsake.name, sizeof keepsake.name, "%s.%zx", region->name, index);
    return keepsake;
}

void region_destroy(struct region *region)
{
    if (!region) {
        return;
    }
    for (size_t index = 0; region->backed && index < region->segment_count; index++) {
        if (region->segments[index]) {
            keeper_let_go(region->device->keeper, region_keepsake(region, index).name);
            segment_destroy(region->segments[index]);
        }
    }
    if (region->base) {
        region->device->operations->unreserve(region->device, region->base, region->capacity);
    }
    pthread_mutex_destroy(&region->mutex);
    free((void *)region->segments);
    free(region);
}

static uint64_t segment_size(const struct region *region, size_t index)
{
    return MIN(region->segment_bytes, region->capacity - index * region->segment_bytes);
}

/*
 * The first segment to back for a range. A GPU's region is backed from its start, with no gaps,
 * and the host's only where it is written. So when rows overflow a GPU, it has the first of them
 * and the host the rest, and neither has a segment that is mostly empty.
 */
static size_t first_needed(const struct region *region, uint64_t offset)
{
    return device_is_host(region->device) ? offset / region->segment_bytes
                                          : divide_up(region->backed, region->segment_bytes);
}

/* Whether the budget has room for the segments that a range lacks. */
static bool is_affordable(const struct region *region, uint64_t offset, uint64_t bytes,
                          uint64_t *missing)
{
    uint64_t room = ledger_room(&region->device->ledger, region->purpose);
    *missing = 0;
    for (size_t index = first_needed(region, offset);
         *missing <= room && index * region->segment_bytes < offset + bytes; index++) {
        *missing += region->segments[index] ? 0 : segment_size(region, index);
    }
    return *missing <= room;
}

bool region_has_room(const struct region *region, uint64_t offset, uint64_t bytes)
{
    uint64_t missing = 0;
    return offset + bytes <= region->limit && is_affordable(region, offset, bytes, &missing) &&
           (!missing || uv_hrtime() > region->device->full_until);
}

static bool reserve(struct region *region, struct error *error)
{
    if (!region->base) {
        region->base = region->device->operations->reserve(region->device, region->capacity, error);
    }
    return region->base != NULL;
}

bool region_adopt(struct region *region, size_t index, struct keepsake *keepsake,
                  struct error *error)
{
    uint64_t offset = index * region->segment_bytes;
    if (first_needed(region, offset) != index) {
        return fail(error, ERROR_DATA, "an earlier segment is missing");
    }
    if (reserve(region, error)) {
        region->segments[index] =
            segment_adopt_at(region->device, region->base + offset, segment_size(region, index),
                             region->purpose, keepsake->descriptor, error);
    }
    if (region->segments[index]) {
        region->backed += segment_size(region, index);
        keepsake->descriptor = -1;
    }
    return region->segments[index] != NULL;
}

bool region_holds(const struct region *region, uint64_t offset, uint64_t bytes)
{
    bool holds = bytes <= region->capacity && offset <= region->capacity - bytes;
    for (size_t index = offset / region->segment_bytes;
         holds && index * region->segment_bytes < offset + bytes; index++) {
        holds = region->segments[index] != NULL;
    }
    return holds;
}

static bool add_segment(struct region *region, size_t index, bool populates, struct error *error)
{
    struct device *device = region->device;
    uint64_t bytes = segment_size(region, index);
    if (reserve(region, error) && device->operations->can_spare(device, bytes, error)) {
        uint8_t *address = region->base + index * region->segment_bytes;
        region->segments[index] = segment_create_at(device, address, bytes, region->purpose, error);
    }
    if (region->segments[index]) {
        if (populates && device_is_host(device)) {
            host_populate(region->segments[index]);
        }
        const struct keepsake keepsake = region_keepsake(region, index);
        device->keeper->keep(keepsake.name, keepsake.descriptor);
        region->backed += bytes;
        device->is_known_full = false;
        return true;
    }
    if (bytes <= ledger_room(&device->ledger, region->purpose)) {
        if (!atomic_exchange(&device->is_known_full, true)) {
            log_warning("%s: %s; its cache stops growing for now", device->name, error->message);
        }
        device->full_until = uv_hrtime() + RETRY_NANOSECONDS;
    }
    return false;
}

static bool back_locked(struct region *region, uint64_t offset, uint64_t bytes, bool populates,
                        struct error *error)
{
    if (!region_has_room(region, offset, bytes)) {
        return fail(error, ERROR_MEMORY, "the %s cache has no room for %s",
                    region->device->ledger.name, size_text(bytes).text);
    }
    for (size_t index = first_needed(region, offset);
         index * region->segment_bytes < offset + bytes; index++) {
        if (!region->segments[index] && !add_segment(region, index, populates, error)) {
            return false;
        }
    }
    return true;
}

bool region_back(struct region *region, uint64_t offset, uint64_t bytes, struct error *error)
{
    bool populates = region->capacity <= POPULATED_BYTES_MAX || region->purpose == FOR_KEEPS;
    pthread_mutex_lock(&region->mutex);
    bool backed = back_locked(region, offset, bytes, populates, error);
    pthread_mutex_unlock(&region->mutex);
    return backed;
}

bool region_append(struct region *region, uint64_t bytes, uint64_t *offset, struct error *error)
{
    pthread_mutex_lock(&region->mutex);
    *offset = region->appended;
    bool backed = back_locked(region, *offset, bytes, true, error);
    if (backed) {
        region->appended = round_up(*offset + bytes, APPEND_ALIGNMENT);
    }
    pthread_mutex_unlock(&region->mutex);
    return backed;
}

uint64_t region_find_limit(const struct region *region, uint64_t *bytes)
{
    uint64_t found = 0;
    size_t index = divide_up(region->limit, region->segment_bytes);
    while (index && found < *bytes) {
        index--;
        found += region->segments[index] ? segment_size(region, index) : 0;
    }
    *bytes = found;
    return MIN(index * region->segment_bytes, region->limit);
}

void region_truncate(struct region *region)
{
    pthread_mutex_lock(&region->mutex);
    uint64_t limit = region->limit;
    for (size_t index = divide_up(limit, region->segment_bytes); index < region->segment_count;
         index++) {
        struct segment *segment = atomic_exchange(&region->segments[index], NULL);
        if (segment) {
            region->device->keeper->forget(region_keepsake(region, index).name);
            region->backed -= segment->bytes;
            segment_destroy(segment);
        }
    }
    region->appended = MIN(region->appended, limit);
    pthread_mutex_unlock(&region->mutex);
}

void region_touch(const struct region *region, uint64_t offset, uint64_t bytes)
{
    if (device_is_host(region->device)) {
        uint64_t skew = offset % region->device->granularity;
        (void)madvise(region->base + offset - skew, bytes + skew, MADV_POPULATE_WRITE);
    }
}

bool region_write(const struct region *region, uint64_t offset, const uint8_t *source,
                  uint64_t bytes, struct device *via, struct copies *copies, struct error *error)
{
    region_touch(region, offset, bytes);
    /* A segment at a time, because CUDA refuses a copy that spans two pinned ranges. */
    while (bytes) {
        uint64_t length = MIN(bytes, region->segment_bytes - offset % region->segment_bytes);
        if (copies && copies->count < COPIES_MAX) {
            copies_add(copies, region->base + offset, source, length);
        } else if (!via->operations->copy(via, region->base + offset, source, length, error)) {
            return false;
        }
        offset += length;
        source += length;
        bytes -= length;
    }
    return true;
}

struct segment *region_segment(const struct region *region, const uint8_t *address, uint64_t bytes)
{
    uint64_t offset = (uint64_t)(address - region->base);
    size_t index = offset / region->segment_bytes;
    return offset + bytes <= (index + 1) * region->segment_bytes ? region->segments[index] : NULL;
}
