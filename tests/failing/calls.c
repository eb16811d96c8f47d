/* The calls that can be made to fail. Those that give something back cannot, as free() cannot. */
#include "base/memory.h"
#include "tests/failing/countdown.h"
#include "tests/simulated_cuda/driver.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* The linker sends calls of `name` to wrap_name, and those of real_name to the true one. */
#define DECLARE(type, name, parameters)                   \
    type real_##name parameters __asm__("__real_" #name); \
    type wrap_##name parameters __asm__("__wrap_" #name)

#define WRAP(kind, failure, type, name, parameters, ...)                       \
    DECLARE(type, name, parameters);                                           \
    type wrap_##name parameters                                                \
    {                                                                          \
        return call_fails(kind, #name) ? (failure) : real_##name(__VA_ARGS__); \
    }

/* ---- Allocations ---- */

/* clang-format off */
WRAP(CALL_ALLOCATION, NULL, void *, malloc, (size_t size), size)
WRAP(CALL_ALLOCATION, NULL, void *, calloc, (size_t count, size_t size), count, size)
WRAP(CALL_ALLOCATION, NULL, void *, realloc, (void *old, size_t size), old, size)
WRAP(CALL_ALLOCATION, NULL, void *, reallocarray, (void *old, size_t count, size_t size),
     old, count, size)
WRAP(CALL_ALLOCATION, NULL, char *, strdup, (const char *text), text)
WRAP(CALL_ALLOCATION, -1, int, vasprintf, (char **text, const char *format, va_list arguments),
     text, format, arguments)
WRAP(CALL_ALLOCATION, NULL, DIR *, fdopendir, (int file), file)
WRAP(CALL_ALLOCATION, -1, int, memfd_create, (const char *name, unsigned flags), name, flags)
WRAP(CALL_ALLOCATION, -1, int, ftruncate, (int file, off_t bytes), file, bytes)
/* clang-format on */

DECLARE(void *, mmap, (void *address, size_t bytes, int access, int flags, int file, off_t offset));

void *wrap_mmap(void *address, size_t bytes, int access, int flags, int file, off_t offset)
{
    bool gives_back = address && access == PROT_NONE;
    return !gives_back && call_fails(CALL_ALLOCATION, "mmap")
               ? MAP_FAILED
               : real_mmap(address, bytes, access, flags, file, offset);
}

/* ---- Files ---- */

/* clang-format off */
WRAP(CALL_FILE, -1, int, open, (const char *path, int flags, mode_t mode), path, flags, mode)
WRAP(CALL_FILE, -1, int, openat, (int folder, const char *path, int flags, mode_t mode),
     folder, path, flags, mode)
WRAP(CALL_FILE, -1, int, fstat, (int file, struct stat *status), file, status)
WRAP(CALL_FILE, -1, int, fstatat, (int folder, const char *path, struct stat *status, int flags),
     folder, path, status, flags)
WRAP(CALL_FILE, NULL, struct dirent *, readdir, (DIR *folder), folder)
WRAP(CALL_FILE, -1, ssize_t, read, (int file, void *target, size_t bytes), file, target, bytes)
WRAP(CALL_FILE, -1, ssize_t, pread, (int file, void *target, size_t bytes, off_t offset),
     file, target, bytes, offset)
WRAP(CALL_FILE, -1, ssize_t, pwrite, (int file, const void *source, size_t bytes, off_t offset),
     file, source, bytes, offset)
/* clang-format on */

DECLARE(int, io_uring_submit_and_wait, (struct io_uring * ring, unsigned count));

/* Waits for all that it submits, so that no completion escapes the count. */
int wrap_io_uring_submit_and_wait(struct io_uring *ring, unsigned count)
{
    int result = real_io_uring_submit_and_wait(ring, MAX(count, io_uring_sq_ready(ring)));
    unsigned head = 0;
    struct io_uring_cqe *completion = NULL;
    io_uring_for_each_cqe(ring, head, completion)
    {
        if (call_fails(CALL_FILE, "a read through io_uring")) {
            completion->res = -EIO;
        }
    }
    return result;
}

/* ---- CUDA ---- */

int simulated_cuda_interference(const char *function)
{
    static const char *const giving_back[] = {
        "cuDevicePrimaryCtxRelease_v2",
        "cuMemAddressFree",
        "cuMemHostUnregister",
        "cuMemRelease",
        "cuMemUnmap",
        "cuModuleUnload",
    };
    for (size_t index = 0; index < COUNT_OF(giving_back); index++) {
        if (!strcmp(function, giving_back[index])) {
            return CUDA_OK;
        }
    }
    if (!call_fails(CALL_CUDA, function)) {
        return CUDA_OK;
    }
    return strcmp(function, "cuMemCreate") ? CUDA_UNKNOWN : CUDA_OUT_OF_MEMORY;
}
