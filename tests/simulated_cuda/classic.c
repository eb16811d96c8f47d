/*
 * Memory from cuMemAlloc, made of the calls in memory.c. Its classic handle says where another
 * process finds the memfd under /proc.
 */
#include "tests/simulated_cuda/driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

struct origin {
    pid_t process;
    int file;
    ino_t inode; /* since a descriptor's number is used again */
    size_t bytes;
};

struct block {
    void *address;
    int file;
    struct origin origin;
    struct block *prev;
    struct block *next;
};

static struct block *blocks;

static ino_t inode_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

static int find_location(struct cuda_location *location)
{
    BEGIN_CALL(WITH_CONTEXT);
    *location = (struct cuda_location){CUDA_LOCATION_DEVICE, context_current()->ordinal};
    return CUDA_OK;
}

static int remember(struct block block)
{
    BEGIN_CALL(WITHOUT_CONTEXT);
    struct block *kept = malloc(sizeof *kept);
    if (!kept) {
        return CUDA_OUT_OF_MEMORY;
    }
    *kept = block;
    DL_PREPEND(blocks, kept);
    return CUDA_OK;
}

static int forget(const void *address, bool is_own, struct block *forgotten)
{
    BEGIN_CALL(WITH_CONTEXT);
    struct block *block = NULL;
    DL_SEARCH_SCALAR(blocks, block, address, address);
    REQUIRE(block && is_own == (block->origin.process == getpid()), CUDA_INVALID_VALUE);
    *forgotten = *block;
    DL_DELETE(blocks, block);
    free(block);
    return CUDA_OK;
}

static int map(void **address, int file, struct origin origin, struct cuda_location location)
{
    const struct cuda_access access = {location, CUDA_ACCESS_READ_WRITE};
    int result = cuMemAddressReserve(address, origin.bytes, 0, NULL, 0);
    result = result ? result : cuMemMap(*address, origin.bytes, 0, (cuda_allocation)file, 0);
    result = result ? result : cuMemSetAccess(*address, origin.bytes, &access, 1);
    return result ? result
                  : remember((struct block){.address = *address, .file = file, .origin = origin});
}

static int unmap(void *address, bool is_own)
{
    struct block block = {0};
    int result = forget(address, is_own, &block);
    if (result != CUDA_OK) {
        return result;
    }
    /* Freeing takes the memory from those that opened it, so that a late read there is a fault. */
    if (is_own) {
        REQUIRE(ftruncate(block.file, 0) == 0, CUDA_INVALID_VALUE);
    }
    close(block.file);
    result = cuMemUnmap(address, block.origin.bytes);
    return result ? result : cuMemAddressFree(address, block.origin.bytes);
}

int cuMemAlloc_v2(void **address, size_t bytes)
{
    struct cuda_allocation_properties properties = {.type = CUDA_ALLOCATION_PINNED};
    cuda_allocation allocation = 0;
    bytes = round_up(bytes, GRANULARITY);
    int result = find_location(&properties.location);
    result = result ? result : cuMemCreate(&allocation, bytes, &properties, 0);
    if (result != CUDA_OK) {
        return result;
    }
    int file = (int)allocation;
    const struct origin origin = {getpid(), file, inode_of(file), bytes};
    return map(address, file, origin, properties.location);
}

int cuMemFree_v2(void *address)
{
    return unmap(address, true);
}

int cuIpcGetMemHandle(struct cuda_classic_handle *handle, void *address)
{
    BEGIN_CALL(WITH_CONTEXT);
    struct block *block = NULL;
    DL_SEARCH_SCALAR(blocks, block, address, address);
    REQUIRE(block && block->origin.process == getpid(), CUDA_INVALID_VALUE);
    *handle = (struct cuda_classic_handle){{0}};
    memcpy(handle->bytes, &block->origin, sizeof block->origin);
    return CUDA_OK;
}

int cuIpcOpenMemHandle_v2(void **address, struct cuda_classic_handle handle, unsigned flags)
{
    struct cuda_location location = {0};
    int result = find_location(&location);
    if (result != CUDA_OK) {
        return result;
    }
    struct origin origin;
    memcpy(&origin, handle.bytes, sizeof origin);
    REQUIRE(flags == CUDA_CLASSIC_LAZY_PEER_ACCESS, CUDA_INVALID_VALUE);
    REQUIRE(origin.process != getpid(), CUDA_INVALID_CONTEXT);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", origin.process, origin.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (inode_of(file) != origin.inode) {
        close(file);
        return refuse(CUDA_INVALID_HANDLE, __func__, "memory that its owner has not freed");
    }
    return map(address, file, origin, location);
}

int cuIpcCloseMemHandle(void *address)
{
    return unmap(address, false);
}
