#include "daemon/feed/ring.h"

#include "base/memory.h"

#include <stdlib.h>

bool ring_initialize(struct ring *ring, size_t field_count, struct error *error)
{
    *ring = (struct ring){.fields = allocate(field_count, sizeof *ring->fields, error)};
    for (size_t field = 0; ring->fields && field < field_count; field++) {
        ring->fields[field].first_free = NO_SLOT;
    }
    return ring->fields != NULL;
}

void ring_finalize(struct ring *ring)
{
    for (size_t index = 0; index < ring->segment_count; index++) {
        segment_destroy(ring->segments[index]);
    }
    free((void *)ring->segments);
    free(ring->slots);
    free(ring->fields);
}

/* The slot that was freed last is taken first, while it may still be in a processor's cache. */
static void push_free(struct ring *ring, uint32_t slot)
{
    struct ring_field *field = &ring->fields[ring->slots[slot].field];
    ring->slots[slot].next_free = field->first_free;
    field->first_free = slot;
}

bool ring_add(struct ring *ring, size_t field, struct segment *segment, uint64_t slot_bytes,
              struct error *error)
{
    uint64_t count = MIN(segment->bytes / slot_bytes, NO_SLOT - ring->slot_count);
    if (!reserve_items(&ring->slots, &ring->slot_capacity, ring->slot_count + count,
                       sizeof *ring->slots, error) ||
        !reserve_items(&ring->segments, &ring->segment_capacity, ring->segment_count + 1,
                       sizeof(struct segment *), error)) {
        return false;
    }
    for (uint64_t index = count; index--;) {
        ring->slots[ring->slot_count] = (struct slot){
            .segment = (uint32_t)ring->segment_count,
            .field = (uint32_t)field,
            .offset = index * slot_bytes,
            .bytes = slot_bytes,
        };
        push_free(ring, (uint32_t)ring->slot_count++);
    }
    ring->segments[ring->segment_count++] = segment;
    ring->fields[field].slot_count += count;
    ring->fields[field].bytes += segment->bytes;
    ring->bytes += segment->bytes;
    return true;
}

uint32_t ring_take(struct ring *ring, size_t field, uint64_t bytes)
{
    uint32_t *link = &ring->fields[field].first_free;
    while (*link != NO_SLOT && ring->slots[*link].bytes < bytes) {
        link = &ring->slots[*link].next_free;
    }
    uint32_t slot = *link;
    if (slot != NO_SLOT) {
        *link = ring->slots[slot].next_free;
        ring->fields[field].taken_count++;
    }
    return slot;
}

void ring_put(struct ring *ring, uint32_t slot)
{
    ring->fields[ring->slots[slot].field].taken_count--;
    push_free(ring, slot);
}

void ring_lend(struct ring *ring, uint32_t slot)
{
    ring->slots[slot].is_lent = true;
}

bool ring_take_back(struct ring *ring, uint32_t slot, struct error *error)
{
    if (slot >= ring->slot_count || !ring->slots[slot].is_lent) {
        return fail(error, ERROR_INVALID, "slot %u was given back, but is not on loan", slot);
    }
    ring->slots[slot].is_lent = false;
    ring_put(ring, slot);
    return true;
}

uint8_t *ring_address(const struct ring *ring, uint32_t slot)
{
    return ring->segments[ring->slots[slot].segment]->address + ring->slots[slot].offset;
}
