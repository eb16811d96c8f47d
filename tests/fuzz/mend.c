#include "tests/fuzz/mend.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum {
    PNG_FRAME_BYTES = 12, /* a chunk's length, type and checksum */
    TAR_BLOCK_BYTES = 512,
    TAR_CHECKSUM_PLACE = 148,
    TAR_CHECKSUM_BYTES = 8,
    TAR_MAGIC_PLACE = 257,
    RECORD_HEAD_BYTES = 12, /* a length and its checksum */
    ZIP_HEADER_BYTES = 30,
    ZIP_HEADER_NAME_LENGTH_PLACE = 26,
    ZIP_HEADER_EXTRA_LENGTH_PLACE = 28,
    ZIP_ENTRY_BYTES = 46,
    ZIP_ENTRY_METHOD_PLACE = 10,
    ZIP_ENTRY_CHECKSUM_PLACE = 16,
    ZIP_ENTRY_SIZE_PLACE = 20,
    ZIP_ENTRY_HEADER_PLACE = 42,
};

/* Returns where the image ends. */
static uint8_t *mend_png_chunks(uint8_t *chunk, const uint8_t *end)
{
    bool is_last = false;
    while (!is_last && end - chunk >= PNG_FRAME_BYTES) {
        uint32_t length = 0;
        memcpy(&length, chunk, sizeof length);
        length = be32toh(length);
        if (length > end - chunk - PNG_FRAME_BYTES) {
            break;
        }
        const uint32_t checksum = htobe32((uint32_t)crc32(0, chunk + 4, 4 + length));
        memcpy(chunk + 8 + length, &checksum, sizeof checksum);
        is_last = !memcmp(chunk + 4, "IEND", 4);
        chunk += PNG_FRAME_BYTES + length;
    }
    return chunk;
}

void mend_pngs(uint8_t *bytes, size_t size)
{
    static const char magic[] = "\x89PNG\r\n\032\n";
    const uint8_t *end = bytes + size;
    while ((bytes = memmem(bytes, (size_t)(end - bytes), magic, strlen(magic)))) {
        bytes = mend_png_chunks(bytes + strlen(magic), end);
    }
}

void mend_tar(uint8_t *bytes, size_t size)
{
    for (size_t place = 0; place + TAR_BLOCK_BYTES <= size; place += TAR_BLOCK_BYTES) {
        uint8_t *block = bytes + place;
        if (memcmp(block + TAR_MAGIC_PLACE, "ustar", 5) != 0) {
            continue;
        }
        memset(block + TAR_CHECKSUM_PLACE, ' ', TAR_CHECKSUM_BYTES);
        unsigned sum = 0;
        for (size_t index = 0; index < TAR_BLOCK_BYTES; index++) {
            sum += block[index];
        }
        snprintf((char *)block + TAR_CHECKSUM_PLACE, TAR_CHECKSUM_BYTES, "%06o", sum & 0777777);
    }
}

static void append_masked_checksum(uint8_t *bytes, size_t size)
{
    const uint32_t checksum = ~crc32_iscsi(bytes, (int)size, UINT32_MAX);
    const uint32_t masked = (checksum >> 15 | checksum << 17) + 0xa282ead8;
    memcpy(bytes + size, &masked, sizeof masked);
}

void mend_tfrecord(uint8_t *bytes, size_t size)
{
    while (size >= RECORD_HEAD_BYTES) {
        uint64_t length = 0;
        memcpy(&length, bytes, sizeof length);
        append_masked_checksum(bytes, sizeof length);
        bytes += RECORD_HEAD_BYTES;
        size -= RECORD_HEAD_BYTES;
        if (size < sizeof(uint32_t) || length > size - sizeof(uint32_t)) {
            return;
        }
        append_masked_checksum(bytes, length);
        bytes += length + sizeof(uint32_t);
        size -= length + sizeof(uint32_t);
    }
}

static size_t zip_number(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    memcpy(&number, bytes, size);
    return le32toh(number);
}

static void mend_zip_entry(uint8_t *entry, const uint8_t *bytes, size_t size)
{
    const size_t header = zip_number(entry + ZIP_ENTRY_HEADER_PLACE, 4);
    if (zip_number(entry + ZIP_ENTRY_METHOD_PLACE, 2) || header + ZIP_HEADER_BYTES > size) {
        return;
    }
    const size_t start = header + ZIP_HEADER_BYTES +
                         zip_number(bytes + header + ZIP_HEADER_NAME_LENGTH_PLACE, 2) +
                         zip_number(bytes + header + ZIP_HEADER_EXTRA_LENGTH_PLACE, 2);
    const size_t length = zip_number(entry + ZIP_ENTRY_SIZE_PLACE, 4);
    if (start + length <= size) {
        const uint32_t checksum = htole32((uint32_t)crc32_z(0, bytes + start, length));
        memcpy(entry + ZIP_ENTRY_CHECKSUM_PLACE, &checksum, sizeof checksum);
    }
}

void mend_zip(uint8_t *bytes, size_t size)
{
    for (size_t place = 0; place + ZIP_ENTRY_BYTES <= size; place++) {
        if (!memcmp(bytes + place, "PK\1\2", 4)) {
            mend_zip_entry(bytes + place, bytes, size);
        }
    }
}
