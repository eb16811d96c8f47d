#include "daemon/formats/numpy/zip.h"

#include "base/memory.h"
#include "base/size.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    FLAG_ENCRYPTED = 1,
    EXTRA_ZIP64 = 1,
};

/* The records, in the order that a file has them. They are little-endian, as memory is. */

struct __attribute__((packed)) local_header {
    char signature[4];
    uint8_t unused[22];
    uint16_t name_length;
    uint16_t extra_length;
};

struct __attribute__((packed)) directory_entry {
    char signature[4];
    uint16_t versions[2];
    uint16_t flags;
    uint16_t method;
    uint32_t time;
    uint32_t checksum;
    uint32_t stored_bytes;
    uint32_t size;
    uint16_t name_length;
    uint16_t extra_length;
    uint16_t comment_length;
    uint8_t unused[8];
    uint32_t header_offset;
};

struct __attribute__((packed)) extra_header {
    uint16_t kind;
    uint16_t length;
};

struct __attribute__((packed)) zip64_end {
    char signature[4];
    uint8_t unused[28];
    uint64_t entries;
    uint64_t directory_bytes;
    uint64_t directory_offset;
};

struct __attribute__((packed)) zip64_locator {
    char signature[4];
    uint32_t disk;
    uint64_t end_offset;
    uint32_t disks;
};

struct __attribute__((packed)) end {
    char signature[4];
    uint8_t unused[6];
    uint16_t entries;
    uint32_t directory_bytes;
    uint32_t directory_offset;
    uint16_t comment_length;
};

static bool reject(struct error *error)
{
    return fail(error, ERROR_DATA, "the zip file is cut off or damaged; replace the file");
}

static bool holds(const struct zip *zip, uint64_t offset, uint64_t size)
{
    return offset <= zip->size && size <= zip->size - offset;
}

static bool read_at(const struct zip *zip, uint64_t offset, void *target, size_t size,
                    struct error *error)
{
    if (!holds(zip, offset, size)) {
        return reject(error);
    }
    ssize_t got = pread(zip->descriptor, target, size, (off_t)offset);
    if (got < 0) {
        return fail_system(error, errno, "cannot read it");
    }
    return (size_t)got == size || reject(error);
}

static bool is_signed(const void *record, const char signature[4])
{
    return !memcmp(record, signature, 4);
}

static bool read_record(const struct zip *zip, uint64_t offset, const char signature[4],
                        void *record, size_t size, struct error *error)
{
    return read_at(zip, offset, record, size, error) &&
           (is_signed(record, signature) || reject(error));
}

/* Where zip64's records come before the plain one, they overrule it. */
static bool read_end(struct zip *zip, const uint8_t *tail, size_t place, struct error *error)
{
    struct zip64_locator locator;
    if (place < sizeof locator || !is_signed(tail + place - sizeof locator, "PK\6\7")) {
        struct end end;
        memcpy(&end, tail + place, sizeof end);
        zip->next_entry = end.directory_offset;
        zip->entries_left = end.entries;
        return true;
    }
    memcpy(&locator, tail + place - sizeof locator, sizeof locator);
    struct zip64_end end;
    if (!read_record(zip, locator.end_offset, "PK\6\6", &end, sizeof end, error)) {
        return false;
    }
    zip->next_entry = end.directory_offset;
    zip->entries_left = end.entries;
    return true;
}

bool zip_open(struct zip *zip, int descriptor, uint64_t size, struct error *error)
{
    *zip = (struct zip){.descriptor = descriptor, .size = size};

    /* A comment may follow the last record, so that has to be searched for. */
    uint8_t tail[sizeof(struct zip64_locator) + sizeof(struct end) + UINT16_MAX];
    const size_t tail_size = MIN(size, sizeof tail);
    if (!read_at(zip, size - tail_size, tail, tail_size, error)) {
        return false;
    }
    for (size_t distance = sizeof(struct end); distance <= tail_size; distance++) {
        if (is_signed(tail + tail_size - distance, "PK\5\6")) {
            return read_end(zip, tail, tail_size - distance, error);
        }
    }
    return reject(error);
}

/* The numbers that did not fit in 32 bits follow one another at `offset`. */
static bool widen(const struct zip *zip, struct zip_member *member, uint64_t offset,
                  struct error *error)
{
    uint64_t *const numbers[] = {&member->size, &member->stored_bytes, &member->header_offset};
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        if (*numbers[index] != UINT32_MAX) {
            continue;
        }
        if (!read_at(zip, offset, numbers[index], sizeof(uint64_t), error)) {
            return false;
        }
        offset += sizeof(uint64_t);
    }
    return true;
}

static bool read_extras(const struct zip *zip, struct zip_member *member, uint64_t offset,
                        uint64_t end, struct error *error)
{
    struct extra_header extra;
    while (offset + sizeof extra <= end) {
        if (!read_at(zip, offset, &extra, sizeof extra, error)) {
            return false;
        }
        if (extra.kind == EXTRA_ZIP64) {
            return widen(zip, member, offset + sizeof extra, error);
        }
        offset += sizeof extra + extra.length;
    }
    return true;
}

bool zip_next(struct zip *zip, struct zip_member *member, struct error *error)
{
    struct directory_entry entry;
    const uint64_t name_offset = zip->next_entry + sizeof entry;
    if (!read_record(zip, zip->next_entry, "PK\1\2", &entry, sizeof entry, error) ||
        !read_at(zip, name_offset, member->name, entry.name_length, error)) {
        return false;
    }
    member->name[entry.name_length] = '\0';
    member->is_encrypted = entry.flags & FLAG_ENCRYPTED;
    member->method = entry.method;
    member->checksum = entry.checksum;
    member->size = entry.size;
    member->stored_bytes = entry.stored_bytes;
    member->header_offset = entry.header_offset;

    const uint64_t extras = name_offset + entry.name_length;
    zip->next_entry = extras + entry.extra_length + entry.comment_length;
    zip->entries_left--;
    return read_extras(zip, member, extras, extras + entry.extra_length, error);
}

static bool read_stored(void *handle, void *target, size_t *size, struct error *error)
{
    struct zip_reader *reader = handle;
    const uint64_t offset = reader->stream.offset + reader->consumed;
    *size = MIN(*size, reader->stream.stored_bytes - reader->consumed);
    reader->consumed += *size;
    return read_at(reader->zip, offset, target, *size, error);
}

static bool read_deflated(void *handle, void *target, size_t *size, struct error *error)
{
    struct zip_reader *reader = handle;
    z_stream *inflater = &reader->inflater;
    *size = MIN(*size, reader->stream.size - reader->stream.position);
    inflater->next_out = target;
    inflater->avail_out = (uInt)*size;

    int result = Z_OK;
    while (result == Z_OK && inflater->avail_out > 0) {
        if (inflater->avail_in == 0) {
            size_t got = sizeof reader->input;
            if (!read_stored(reader, reader->input, &got, error)) {
                return false;
            }
            inflater->next_in = reader->input;
            inflater->avail_in = (uInt)got;
        }
        result = inflate(inflater, Z_NO_FLUSH);
    }
    if (result == Z_MEM_ERROR) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    return inflater->avail_out == 0 || reject(error);
}

bool zip_reader_open(struct zip_reader *reader, const struct zip *zip,
                     const struct zip_member *member, struct error *error)
{
    /* The header repeats the entry, but its extras may differ in length. */
    struct local_header header;
    if (!read_record(zip, member->header_offset, "PK\3\4", &header, sizeof header, error)) {
        return false;
    }
    const uint64_t offset =
        member->header_offset + sizeof header + header.name_length + header.extra_length;
    const bool is_deflated = member->method == ZIP_DEFLATED;
    if (!holds(zip, offset, member->stored_bytes) ||
        (!is_deflated && member->size != member->stored_bytes)) {
        return reject(error);
    }

    *reader = (struct zip_reader){.zip = zip};
    reader->stream = (struct stream){
        .read = is_deflated ? read_deflated : read_stored,
        .handle = reader,
        .size = member->size,
        .offset = offset,
        .stored_bytes = member->stored_bytes,
        .packing = is_deflated ? PACKING_DEFLATE : PACKING_NONE,
        .checksum = member->checksum,
    };
    if (inflateInit2(&reader->inflater, -MAX_WBITS) != Z_OK) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    return true;
}

void zip_reader_close(struct zip_reader *reader)
{
    inflateEnd(&reader->inflater);
}
