#include "daemon/device/segment.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>
#include <unistd.h>

static bool back(struct segment *segment, struct error *error)
{
    struct device *device = segment->device;
    const struct device_operations *operations = device->operations;
    if (segment->kind == SEGMENT_CLASSIC) {
        segment->address =
            operations->allocate_classic(device, segment->bytes, &segment->classic_handle, error);
        return segment->address != NULL;
    }
    if (segment->descriptor >= 0) {
        return operations->adopt(device, segment->address, segment->bytes, segment->descriptor,
                                 error);
    }
    if (segment->kind == SEGMENT_ALONE) {
        segment->address = operations->reserve(device, segment->bytes, error);
    }
    if (!segment->address) {
        return false;
    }
    if (operations->map(device, segment->address, segment->bytes, &segment->descriptor, error)) {
        return true;
    }
    if (segment->kind == SEGMENT_ALONE) {
        operations->unreserve(device, segment->address, segment->bytes);
    }
    return false;
}

static struct segment *create(struct device *device, enum segment_kind kind, uint8_t *address,
                              uint64_t bytes, enum purpose purpose, int descriptor,
                              struct error *error)
{
    bytes = round_up(MAX(bytes, 1), device->granularity);
    if (!ledger_charge(&device->ledger, bytes, purpose, error)) {
        return NULL;
    }
    struct segment *segment = allocate(1, sizeof *segment, error);
    if (segment) {
        segment->device = device;
        segment->address = address;
        segment->bytes = bytes;
        segment->purpose = purpose;
        segment->kind = kind;
        segment->descriptor = descriptor;
    }
    if (!segment || !back(segment, error)) {
        free(segment);
        ledger_refund(&device->ledger, bytes, purpose);
        if (error->code == ERROR_MEMORY && purpose < FOR_KEEPS) {
            ledger_note_refusal(&device->ledger, bytes);
        }
        return NULL;
    }
    if (device_is_host(device) && kind == SEGMENT_ALONE) {
        host_populate(segment);
    }
    pthread_mutex_init(&segment->pin_mutex, NULL);
    return segment;
}

struct segment *segment_create(struct device *device, uint64_t bytes, struct error *error)
{
    return create(device, SEGMENT_ALONE, NULL, bytes, FOR_WORK, -1, error);
}

struct segment *segment_create_classic(struct device *device, uint64_t bytes, struct error *error)
{
    return create(device, SEGMENT_CLASSIC, NULL, bytes, FOR_WORK, -1, error);
}

struct segment *segment_create_window(struct device *device, uint64_t bytes, struct error *error)
{
    return create(device, SEGMENT_ALONE, NULL, bytes, FOR_TRANSIT, -1, error);
}

struct segment *segment_create_at(struct device *device, uint8_t *address, uint64_t bytes,
                                  enum purpose purpose, struct error *error)
{
    return create(device, SEGMENT_IN_REGION, address, bytes, purpose, -1, error);
}

struct segment *segment_adopt_at(struct device *device, uint8_t *address, uint64_t bytes,
                                 enum purpose purpose, int descriptor, struct error *error)
{
    return create(device, SEGMENT_IN_REGION, address, bytes, purpose, descriptor, error);
}

void segment_destroy(struct segment *segment)
{
    if (!segment) {
        return;
    }
    struct device *device = segment->device;
    struct device *gpu = segment->pinned_by;
    if (gpu) {
        gpu->operations->unpin(gpu, segment->address);
    }
    if (segment->kind == SEGMENT_CLASSIC) {
        device->operations->free_classic(device, segment->address);
    } else {
        device->operations->unmap(device, segment->address, segment->bytes);
    }
    if (segment->kind == SEGMENT_ALONE) {
        device->operations->unreserve(device, segment->address, segment->bytes);
    }
    if (segment->descriptor >= 0) {
        close(segment->descriptor);
    }
    ledger_refund(&device->ledger, segment->bytes, segment->purpose);
    pthread_mutex_destroy(&segment->pin_mutex);
    free(segment);
}

bool segment_pin(struct segment *segment, struct device *gpu)
{
    if (segment->pinned_by || segment->pin_refused) {
        return !segment->pin_refused;
    }
    pthread_mutex_lock(&segment->pin_mutex);
    if (!segment->pinned_by && !segment->pin_refused) {
        struct error error;
        if (gpu->operations->pin(gpu, segment->address, segment->bytes, &error)) {
            segment->pinned_by = gpu;
        } else {
            log_warning("%s; %s stay pageable", error.message, size_text(segment->bytes).text);
            segment->pin_refused = true;
        }
    }
    pthread_mutex_unlock(&segment->pin_mutex);
    return !segment->pin_refused;
}
