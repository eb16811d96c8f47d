#include "daemon/core/memfd.h"

#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

int memfd_make(const char *name, uint64_t bytes, struct error *error)
{
    int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && ftruncate(file, (off_t)bytes) == 0 &&
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0) {
        return file;
    }
    error_set_system(error, errno, "cannot allocate %s of host memory", size_text(bytes).text);
    if (file >= 0) {
        close(file);
    }
    return -1;
}

bool memfd_check(int descriptor, int seals, uint64_t *bytes)
{
    struct stat status;
    struct statfs system;
    int found = fcntl(descriptor, F_GET_SEALS);
    /* One on hugetlbfs has seals too, but may find no page when it is touched. */
    if (found < 0 || (found & seals) != seals || fstat(descriptor, &status) < 0 ||
        fstatfs(descriptor, &system) < 0 || system.f_type != TMPFS_MAGIC) {
        return false;
    }
    *bytes = (uint64_t)status.st_size;
    return true;
}
