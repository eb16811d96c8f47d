/*
 * The library's way to the file: a driver that reads the scanner's descriptor, and nothing else.
 *
 * It also finds chunks. The calls that are meant for that go through the whole index for each
 * chunk, until H5Dchunk_iter in 1.10.10. H5Dread_chunk searches it properly, so the driver notes
 * what that asks for, and reads nothing.
 */
#include "daemon/formats/hdf5/scanner/main.h"
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static H5FD_t only_file;
static bool is_open;
static haddr_t end_of_addresses;

uint64_t scanner_file_size(void)
{
    struct stat status;
    if (fstat(SCANNER_FILE, &status) != 0) {
        scanner_quit(ERROR_SYSTEM, "cannot read it: %s", strerror(errno));
    }
    return (uint64_t)status.st_size;
}

static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t most)
{
    if (is_open) {
        return NULL;
    }
    is_open = true;
    return &only_file;
}

static herr_t close_file(H5FD_t *file)
{
    is_open = false;
    return 0;
}

static haddr_t get_end_of_addresses(const H5FD_t *file, H5FD_mem_t kind)
{
    return end_of_addresses;
}

static herr_t set_end_of_addresses(H5FD_t *file, H5FD_mem_t kind, haddr_t address)
{
    end_of_addresses = address;
    return 0;
}

static haddr_t get_end_of_file(const H5FD_t *file, H5FD_mem_t kind)
{
    return scanner_file_size();
}

/* A read into this is only noted in it. */
static struct hdf5_chunk noted;

static herr_t read_file(H5FD_t *file, H5FD_mem_t kind, hid_t transfer, haddr_t address,
                        size_t bytes, void *target)
{
    if (address > SIZE_LIMIT) {
        return -1;
    }
    if (target == &noted) {
        noted = (struct hdf5_chunk){.offset = address, .bytes = (uint32_t)bytes};
        return 0;
    }
    for (size_t done = 0; done < bytes;) {
        char *rest = (char *)target + done;
        const ssize_t count = pread(SCANNER_FILE, rest, bytes - done, (off_t)(address + done));
        if (count < 0) {
            scanner_quit(ERROR_SYSTEM, "cannot read it: %s", strerror(errno));
        }
        if (count == 0) {
            scanner_quit(ERROR_DATA, "it is cut off after %s; copy it again",
                         size_text(scanner_file_size()).text);
        }
        done += (size_t)count;
    }
    return 0;
}

static herr_t write_file(H5FD_t *file, H5FD_mem_t kind, hid_t transfer, haddr_t address,
                         size_t bytes, const void *data)
{
    return -1;
}

/*
 * The daemon has tried the lock. But without this the library ignores a writer's mark in the file.
 */
static herr_t lock_file(H5FD_t *file, hbool_t is_for_writing)
{
    return 0;
}

hid_t scanner_open(void)
{
    static const H5FD_class_t driver = {
#if H5_VERSION_GE(1, 14, 0)
        .version = H5FD_CLASS_VERSION,
        .value = H5_VFD_MAX,
#endif
        .name = "gpufeed",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_WEAK,
        .open = open_file,
        .close = close_file,
        .get_eoa = get_end_of_addresses,
        .set_eoa = set_end_of_addresses,
        .get_eof = get_end_of_file,
        .read = read_file,
        .write = write_file,
        .lock = lock_file,
        .fl_map = H5FD_FLMAP_DICHOTOMY,
    };
    const hid_t access = checked(H5Pcreate(H5P_FILE_ACCESS));
    checked(H5Pset_driver(access, checked(H5FDregister(&driver)), NULL));
    return H5Fopen("/", H5F_ACC_RDONLY, access);
}

bool scanner_locate_chunk(hid_t dataset, const hsize_t *start, struct hdf5_chunk *chunk)
{
    uint32_t skipped = 0;
    noted = (struct hdf5_chunk){0};
    if (H5Dread_chunk(dataset, H5P_DEFAULT, start, &skipped, &noted) < 0 || !noted.bytes) {
        return false;
    }
    *chunk = noted;
    chunk->skipped_filters = skipped;
    return true;
}
