/* An allocation is a memfd that is named for its GPU, and its handle is the descriptor. */
#include "tests/simulated_cuda/driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#define ALLOCATION_NAME "simulated-gpu-"

enum {
    RESERVED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
};

struct range {
    uintptr_t begin;
    uintptr_t end;
    int number; /* of a mapping's GPU */
    int access;
    struct range *prev;
    struct range *next;
};

static struct range *reservations;
static struct range *mappings;
static struct range *registrations;

/* ---- Ranges ---- */

static int add(struct range **list, const void *address, size_t bytes, int number)
{
    struct range *range = malloc(sizeof *range);
    if (!range) {
        return CUDA_OUT_OF_MEMORY;
    }
    uintptr_t begin = (uintptr_t)address;
    *range = (struct range){.begin = begin, .end = begin + bytes, .number = number};
    DL_PREPEND(*list, range);
    return CUDA_OK;
}

static void drop(struct range **list, struct range *range)
{
    DL_DELETE(*list, range);
    free(range);
}

static struct range *find_overlap(struct range *list, const void *address, size_t bytes)
{
    uintptr_t begin = (uintptr_t)address;
    while (list && (list->end <= begin || list->begin >= begin + bytes)) {
        list = list->next;
    }
    return list;
}

static struct range *find(struct range *list, const void *address)
{
    return find_overlap(list, address, 1);
}

static bool holds(const struct range *range, const void *address, size_t bytes)
{
    return range && (uintptr_t)address + bytes <= range->end;
}

static bool is_whole_mappings(const uint8_t *address, size_t bytes)
{
    const uint8_t *end = address + bytes;
    while (address < end) {
        const struct range *mapping = find(mappings, address);
        if (!mapping || mapping->begin != (uintptr_t)address) {
            return false;
        }
        address += mapping->end - mapping->begin;
    }
    return bytes && address == end;
}

static bool is_accessible(cuda_context context, const uint8_t *address, size_t bytes, int access)
{
    for (const uint8_t *end = address + bytes; address < end;) {
        const struct range *mapping = find(mappings, address);
        if (!mapping || mapping->number != context->number || mapping->access < access) {
            return false;
        }
        address += mapping->end - (uintptr_t)address;
    }
    return true;
}

enum memory_kind memory_classify(cuda_context context, const void *address, size_t bytes,
                                 int access)
{
    if (find(reservations, address)) {
        return is_accessible(context, address, bytes, access) ? MEMORY_DEVICE : MEMORY_INVALID;
    }
    const struct range *registration = find(registrations, address);
    if (registration) {
        return holds(registration, address, bytes) ? MEMORY_REGISTERED : MEMORY_INVALID;
    }
    return address ? MEMORY_PAGEABLE : MEMORY_INVALID;
}

/* ---- Addresses ---- */

int cuMemAddressReserve(void **address, size_t bytes, size_t alignment, void *wanted,
                        unsigned long long flags)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(bytes && bytes % GRANULARITY == 0, CUDA_INVALID_VALUE);
    REQUIRE(alignment <= GRANULARITY && flags == 0, CUDA_INVALID_VALUE);
    uint8_t *ample = mmap(NULL, bytes + GRANULARITY, PROT_NONE, RESERVED, -1, 0);
    if (ample == MAP_FAILED) {
        return CUDA_OUT_OF_MEMORY;
    }
    size_t lead = round_up((uintptr_t)ample, GRANULARITY) - (uintptr_t)ample;
    munmap(ample, lead);
    munmap(ample + lead + bytes, GRANULARITY - lead);
    *address = ample + lead;
    return add(&reservations, *address, bytes, 0);
}

int cuMemAddressFree(void *address, size_t bytes)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    struct range *reservation = find(reservations, address);
    REQUIRE(reservation && reservation->begin == (uintptr_t)address, CUDA_INVALID_VALUE);
    REQUIRE(reservation->end - reservation->begin == bytes, CUDA_INVALID_VALUE);
    REQUIRE(!find_overlap(mappings, address, bytes), CUDA_INVALID_VALUE);
    munmap(address, bytes);
    drop(&reservations, reservation);
    return CUDA_OK;
}

/* ---- Allocations ---- */

/* The number of the GPU that a descriptor's memory is on, or -1 if it is anything else. */
static int gpu_of(int descriptor)
{
    static const char prefix[] = "/memfd:" ALLOCATION_NAME;
    char path[32];
    char name[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (readlink(path, name, sizeof name - 1) < 0 || strncmp(name, prefix, strlen(prefix)) != 0) {
        return -1;
    }
    return (int)strtol(name + strlen(prefix), NULL, 10);
}

static bool is_on_a_gpu(const struct cuda_allocation_properties *properties)
{
    return properties->type == CUDA_ALLOCATION_PINNED &&
           properties->location.type == CUDA_LOCATION_DEVICE &&
           context_of_device(properties->location.ordinal);
}

int cuMemGetAllocationGranularity(size_t *bytes,
                                  const struct cuda_allocation_properties *properties, int kind)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(is_on_a_gpu(properties), CUDA_INVALID_VALUE);
    *bytes = GRANULARITY;
    return CUDA_OK;
}

static uint64_t taken_by_others(void)
{
    const char *path = getenv("GPUFEED_SIMULATED_TAKEN");
    FILE *file = path ? fopen(path, "re") : NULL;
    char text[32] = "";
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    return strtoull(text, NULL, 10) * MIB;
}

static uint64_t free_bytes_of(int number)
{
    uint64_t taken = taken_by_others();
    const struct range *mapping = NULL;
    DL_FOREACH(mappings, mapping) {
        taken += mapping->number == number ? mapping->end - mapping->begin : 0;
    }
    return GPU_BYTES - MIN(taken, GPU_BYTES);
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    BEGIN_CALL(WITH_CONTEXT);
    *free_bytes = free_bytes_of(context_current()->number);
    *total_bytes = GPU_BYTES;
    return CUDA_OK;
}

int cuMemCreate(cuda_allocation *allocation, size_t bytes,
                const struct cuda_allocation_properties *properties, unsigned long long flags)
{
    static const char litter[] = "new memory holds whatever was there before";
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(is_on_a_gpu(properties) && flags == 0, CUDA_INVALID_VALUE);
    REQUIRE(!properties->handle_types ||
                (properties->handle_types == CUDA_HANDLE_DESCRIPTOR && exports_descriptors()),
            CUDA_INVALID_VALUE);
    REQUIRE(bytes && bytes % GRANULARITY == 0, CUDA_INVALID_VALUE);

    cuda_context context = context_of_device(properties->location.ordinal);
    if (context->failure) {
        return context->failure;
    }

    char name[32];
    int number = context->number;
    snprintf(name, sizeof name, ALLOCATION_NAME "%d", number);
    int file = memfd_create(name, MFD_CLOEXEC);
    if (bytes > free_bytes_of(number) || ftruncate(file, (off_t)bytes) < 0 ||
        write(file, litter, sizeof litter) < 0) {
        close(file);
        return CUDA_OUT_OF_MEMORY;
    }
    *allocation = (cuda_allocation)file;
    return CUDA_OK;
}

int cuMemRelease(cuda_allocation allocation)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(gpu_of((int)allocation) >= 0, CUDA_INVALID_VALUE);
    close((int)allocation);
    return CUDA_OK;
}

int cuMemExportToShareableHandle(int *descriptor, cuda_allocation allocation, int type,
                                 unsigned long long flags)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(gpu_of((int)allocation) >= 0, CUDA_INVALID_VALUE);
    REQUIRE(type == CUDA_HANDLE_DESCRIPTOR && exports_descriptors() && flags == 0,
            CUDA_INVALID_VALUE);
    *descriptor = fcntl((int)allocation, F_DUPFD_CLOEXEC, 0);
    return *descriptor < 0 ? CUDA_OUT_OF_MEMORY : CUDA_OK;
}

int cuMemImportFromShareableHandle(cuda_allocation *allocation, intptr_t descriptor, int type)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(gpu_of((int)descriptor) >= 0 && type == CUDA_HANDLE_DESCRIPTOR, CUDA_INVALID_VALUE);
    int file = fcntl((int)descriptor, F_DUPFD_CLOEXEC, 0);
    *allocation = (cuda_allocation)file;
    return file < 0 ? CUDA_OUT_OF_MEMORY : CUDA_OK;
}

/* ---- Mappings ---- */

int cuMemMap(void *address, size_t bytes, size_t offset, cuda_allocation allocation,
             unsigned long long flags)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    int file = (int)allocation;
    REQUIRE(gpu_of(file) >= 0 && offset == 0 && flags == 0, CUDA_INVALID_VALUE);
    REQUIRE(lseek(file, 0, SEEK_END) == (off_t)bytes, CUDA_INVALID_VALUE);
    REQUIRE((uintptr_t)address % GRANULARITY == 0, CUDA_INVALID_VALUE);
    REQUIRE(holds(find(reservations, address), address, bytes), CUDA_INVALID_VALUE);
    REQUIRE(!find_overlap(mappings, address, bytes), CUDA_INVALID_VALUE);
    if (mmap(address, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
        return CUDA_OUT_OF_MEMORY;
    }
    madvise(address, bytes, MADV_DONTFORK);
    return add(&mappings, address, bytes, gpu_of(file));
}

int cuMemUnmap(void *address, size_t bytes)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(is_whole_mappings(address, bytes), CUDA_INVALID_VALUE);
    for (struct range *mapping = NULL; (mapping = find_overlap(mappings, address, bytes));) {
        drop(&mappings, mapping);
    }
    bool is_reserved = mmap(address, bytes, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) != MAP_FAILED;
    return is_reserved ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

/* These GPUs cannot reach each other's memory. */
int cuMemSetAccess(void *address, size_t bytes, const struct cuda_access *access, size_t count)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    cuda_context context = context_of_device(access->location.ordinal);
    bool is_writable = access->flags == CUDA_ACCESS_READ_WRITE;
    REQUIRE(count == 1 && access->location.type == CUDA_LOCATION_DEVICE, CUDA_INVALID_VALUE);
    REQUIRE(is_writable || access->flags == CUDA_ACCESS_READ, CUDA_INVALID_VALUE);
    REQUIRE(is_whole_mappings(address, bytes), CUDA_INVALID_VALUE);
    REQUIRE(context && is_accessible(context, address, bytes, 0), CUDA_INVALID_DEVICE);
    for (size_t offset = 0; offset < bytes; offset += GRANULARITY) {
        find(mappings, (uint8_t *)address + offset)->access = access->flags;
    }
    int protection = PROT_READ | (is_writable ? PROT_WRITE : 0);
    return mprotect(address, bytes, protection) < 0 ? CUDA_OUT_OF_MEMORY : CUDA_OK;
}

/* This is how to ask whether memory is a GPU's, so other memory breaks no rule. */
int cuPointerGetAttribute(void *value, int attribute, const void *address)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    REQUIRE(attribute == CUDA_POINTER_DEVICE_ORDINAL, CUDA_INVALID_VALUE);
    for (int ordinal = 0; context_of_device(ordinal); ordinal++) {
        if (is_accessible(context_of_device(ordinal), address, 1, 0)) {
            *(int *)value = ordinal;
            return CUDA_OK;
        }
    }
    return CUDA_INVALID_VALUE;
}

/* ---- Pinning ---- */

int cuMemHostRegister_v2(void *address, size_t bytes, unsigned flags)
{
    BEGIN_CALL(WITH_CONTEXT);
    REQUIRE(bytes && flags == CUDA_REGISTER_PORTABLE, CUDA_INVALID_VALUE);
    REQUIRE(!find_overlap(reservations, address, bytes), CUDA_INVALID_VALUE);
    REQUIRE(!find_overlap(registrations, address, bytes), CUDA_ALREADY_REGISTERED);
    return add(&registrations, address, bytes, 0);
}

int cuMemHostUnregister(void *address)
{
    BEGIN_CALL(WITH_CONTEXT);
    struct range *registration = find(registrations, address);
    REQUIRE(registration && registration->begin == (uintptr_t)address, CUDA_NOT_REGISTERED);
    drop(&registrations, registration);
    return CUDA_OK;
}
