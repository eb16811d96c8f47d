#include "client/mapping.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/api.h"
#include "client/gpu.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct mapping *_Atomic released;

bool part_receive(struct connection *connection, const Gpufeed__Segment *segment, struct part *part,
                  struct error *error)
{
    *part = (struct part){channel_take_descriptor(&connection->channel), segment->bytes};
    return part->descriptor >= 0 || fail(error, ERROR_VERSION, "a segment came with no descriptor");
}

static bool map_on_host(struct mapping *mapping, const struct part *parts, size_t count,
                        bool writable, struct error *error)
{
    mapping->address = reserve_addresses(mapping->bytes, error);
    if (!mapping->address) {
        return false;
    }
    void *address = NULL;
    for (const struct part *part = parts; address != MAP_FAILED && part < parts + count; part++) {
        address = mmap(mapping->address + mapping->mapped, part->bytes,
                       PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED | MAP_FIXED,
                       part->descriptor, 0);
        mapping->mapped += part->bytes;
    }
    return address != MAP_FAILED ||
           fail_system(error, errno, "cannot map %s", size_text(mapping->bytes).text);
}

static bool map_on_gpu(struct mapping *mapping, const struct part *parts, size_t count,
                       bool writable, struct error *error)
{
    if (!gpu_enter(mapping->device, error)) {
        return false;
    }
    void *address = NULL;
    bool mapped = cuda_check(cuda.address_reserve(&address, mapping->bytes, 0, NULL, 0),
                             "reserve GPU addresses", error);
    mapping->address = address;
    for (const struct part *part = parts; mapped && part < parts + count; part++) {
        cuda_allocation allocation = 0;
        mapped =
            cuda_check(cuda.memory_import(&allocation, part->descriptor, CUDA_HANDLE_DESCRIPTOR),
                       "import the daemon's GPU memory", error) &&
            cuda_map(allocation, mapping->address + mapping->mapped, part->bytes, mapping->device,
                     writable ? CUDA_ACCESS_READ_WRITE : CUDA_ACCESS_READ, error);
        mapping->mapped += mapped ? part->bytes : 0;
    }
    gpu_leave();
    return mapped;
}

static struct mapping *begin(enum mapping_kind kind, int device, uint64_t bytes,
                             struct error *error)
{
    struct mapping *mapping = allocate(1, sizeof *mapping, error);
    if (mapping) {
        mapping->references = 1;
        mapping->kind = kind;
        mapping->device = device;
        mapping->bytes = bytes;
        mapping->owner = getpid();
    }
    return mapping;
}

static struct mapping *finish(struct mapping *mapping, bool succeeded)
{
    if (!succeeded) {
        mapping_release(mapping);
        return NULL;
    }
    return mapping;
}

struct mapping *mapping_create(int device, const struct part *parts, size_t count, bool writable,
                               struct error *error)
{
    uint64_t bytes = 0;
    for (size_t index = 0; index < count; index++) {
        bytes += parts[index].bytes;
    }
    struct mapping *mapping = begin(MAPPING_SHARED, device, bytes, error);
    bool mapped = mapping && (!bytes || (device == GF_HOST ? map_on_host : map_on_gpu)(
                                            mapping, parts, count, writable, error));
    for (size_t index = 0; index < count; index++) {
        close(parts[index].descriptor);
    }
    return finish(mapping, mapped);
}

static bool open_classic(struct mapping *mapping, ProtobufCBinaryData given, struct error *error)
{
    struct cuda_classic_handle handle = {{0}};
    memcpy(handle.bytes, given.data, MIN(given.len, sizeof handle.bytes));
    if (!gpu_enter(mapping->device, error)) {
        return false;
    }
    int result =
        cuda.classic_open((void **)&mapping->address, handle, CUDA_CLASSIC_LAZY_PEER_ACCESS);
    gpu_leave();
    return cuda_check(result, "open the daemon's classic handle", error);
}

struct mapping *mapping_receive(struct connection *connection, const Gpufeed__Segment *segment,
                                int device, struct error *error)
{
    if (!segment->classic_handle.len) {
        struct part part;
        return part_receive(connection, segment, &part, error)
                   ? mapping_create(device, &part, 1, true, error)
                   : NULL;
    }
    struct mapping *mapping = begin(MAPPING_CLASSIC, device, segment->bytes, error);
    bool opened = mapping && open_classic(mapping, segment->classic_handle, error);
    if (opened) {
        mapping->lease = connection_retain(connection);
    }
    return finish(mapping, opened);
}

static bool allocate_privately(struct mapping *mapping, struct error *error)
{
    if (mapping->device == GF_HOST) {
        void *address =
            mmap(NULL, mapping->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mapping->address = address == MAP_FAILED ? NULL : address;
        return mapping->address || fail_system(error, errno, "cannot allocate a copy");
    }
    if (!gpu_enter(mapping->device, error)) {
        return false;
    }
    int result = cuda.plain_allocate((void **)&mapping->address, mapping->bytes);
    gpu_leave();
    return cuda_check(result, "allocate a copy", error);
}

struct mapping *mapping_allocate(int device, uint64_t bytes, struct error *error)
{
    struct mapping *mapping = begin(MAPPING_PRIVATE, device, bytes, error);
    return finish(mapping, mapping && (!bytes || allocate_privately(mapping, error)));
}

struct mapping *mapping_retain(struct mapping *mapping)
{
    mapping->references++;
    return mapping;
}

static void await_collection(struct mapping *mapping)
{
    mapping->next = released;
    while (!atomic_compare_exchange_weak(&released, &mapping->next, mapping)) {
    }
}

void mapping_release(struct mapping *mapping)
{
    if (!mapping || --mapping->references) {
        return;
    }
    if (mapping->address && mapping->device != GF_HOST) {
        await_collection(mapping);
        return;
    }
    if (mapping->address) {
        munmap(mapping->address, mapping->bytes);
    }
    free(mapping);
}

static bool unmap_from_gpu(const struct mapping *mapping, struct error *error)
{
    if (!gpu_wait(mapping->device, error) || !gpu_enter(mapping->device, error)) {
        return false;
    }
    if (mapping->kind == MAPPING_CLASSIC) {
        cuda.classic_close(mapping->address);
    } else if (mapping->kind == MAPPING_PRIVATE) {
        cuda.plain_free(mapping->address);
    } else {
        if (mapping->mapped) {
            cuda.memory_unmap(mapping->address, mapping->mapped);
        }
        cuda.address_free(mapping->address, mapping->bytes);
    }
    gpu_leave();
    return true;
}

bool mappings_collect(struct error *error)
{
    bool collected = true;
    struct mapping *mapping = released ? atomic_exchange(&released, NULL) : NULL;
    while (mapping) {
        struct mapping *following = mapping->next;
        /* A forked child has none of its parent's GPU mappings. */
        collected = collected && (mapping->owner != getpid() || unmap_from_gpu(mapping, error));
        if (collected) {
            connection_close(mapping->lease);
            free(mapping);
        } else {
            await_collection(mapping);
        }
        mapping = following;
    }
    return collected;
}

gf_status gf_collect(void)
{
    return status_of(mappings_collect(last_error()));
}
