/* HDF5, which netCDF-4 and MATLAB 7.3 are too. report.h tells how it is read. */
#include "base/memory.h"
#include "daemon/formats/hdf5/receive.h"
#include "daemon/formats/table.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define SIGNATURE "\x89HDF\r\n\x1a\n"

/* Other formats that go by the same names. */
static const struct {
    const char *magic;
    const char *message;
} forerunners[] = {
    {"CDF\1", "it is classic netCDF; convert it with `nccopy -k nc4`"},
    {"CDF\2", "it is classic netCDF; convert it with `nccopy -k nc4`"},
    {"CDF\5", "it is classic netCDF; convert it with `nccopy -k nc4`"},
    {"\x0e\3\x13\1", "it is HDF4; convert it with h4toh5"},
    {"MATLAB 5.0 MAT-file", "it is in MATLAB's older format; save it with -v7.3"},
};

static const char *find_forerunner(const struct source *source)
{
    for (size_t index = 0; index < COUNT_OF(forerunners); index++) {
        if (source_begins(source, forerunners[index].magic)) {
            return forerunners[index].message;
        }
    }
    return NULL;
}

/* A user block of any content may come first. Its size is a power of two, from 512 on. */
static bool has_signature(const struct source *source)
{
    char found[sizeof SIGNATURE - 1];
    if (source_begins(source, SIGNATURE) || !memcmp(source->head + 512, SIGNATURE, sizeof found)) {
        return true;
    }
    for (uint64_t offset = 1024; offset < source->size; offset *= 2) {
        if (pread(source->descriptor, found, sizeof found, (off_t)offset) == sizeof found &&
            !memcmp(found, SIGNATURE, sizeof found)) {
            return true;
        }
    }
    return false;
}

static bool recognizes(const struct source *source)
{
    return find_forerunner(source) || has_signature(source);
}

/* libhdf5 locks a file while it writes. A lock that stayed would keep the next writer out. */
static bool is_being_written(const struct source *source)
{
    if (flock(source->descriptor, LOCK_SH | LOCK_NB) != 0) {
        return errno == EWOULDBLOCK;
    }
    flock(source->descriptor, LOCK_UN);
    return false;
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    const char *forerunner = find_forerunner(source);
    if (forerunner) {
        return fail(error, ERROR_DATA, "%s", forerunner);
    }
    if (is_being_written(source)) {
        return fail(error, ERROR_DATA, "a program has it open for writing; close it there first");
    }
    struct hdf5_child child;
    if (!hdf5_child_start(&child, source, error)) {
        return false;
    }
    const bool is_done = hdf5_receive(catalog, source, &child, error);
    hdf5_child_end(&child, error);
    return is_done;
}

const struct format format_hdf5 = {
    .name = "hdf5",
    .description = "an HDF5 file",
    .endings = (const char *const[]){".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", NULL},
    .options = OPTION_SPLIT,
    .fills_folders = true,
    .recognizes = recognizes,
    .scan = scan,
};
