/* Records, each a length, its checksum, the data and its checksum. */
#include "daemon/formats/shards/tfrecord.h"

#include "base/size.h"
#include "daemon/formats/shards/example.h"
#include "daemon/formats/shards/example_fields.h"
#include "daemon/formats/shards/shards.h"
#include "daemon/formats/shards/tfds.h"

#include <endian.h>
#include <inttypes.h>
#include <isa-l/crc.h>
#include <string.h>
#include <zlib.h>

enum {
    LENGTH_BYTES = 8,
    CHECKSUM_BYTES = 4,
    HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES,
    FRAME_BYTES = HEADER_BYTES + CHECKSUM_BYTES,

    /* A block is still in the processor's cache when its checksums are taken. */
    BLOCK_BYTES = 512 * 1024,
    RECORD_BYTES_MAX = INT32_MAX, /* protobuf's own limit */
};

struct records {
    struct source *source;
    struct collector collector;
    struct buffer block;
    uint64_t filled;
    uint64_t position; /* of the block, which begins with a record */
};

/* The checksum follows the data. It is a CRC-32C, rotated and offset. */
static bool is_intact(const uint8_t *data, uint64_t size)
{
    const uint32_t crc = ~crc32_iscsi((uint8_t *)data, (int)size, UINT32_MAX);
    uint32_t stored = 0;
    memcpy(&stored, data + size, sizeof stored);
    return le32toh(stored) == (crc >> 15 | crc << 17) + 0xa282ead8;
}

static uint64_t length_of(const uint8_t *header)
{
    uint64_t length = 0;
    memcpy(&length, header, sizeof length);
    return le64toh(length);
}

bool tfrecord_is_plain(const struct source *source)
{
    return source->head_size >= HEADER_BYTES && is_intact(source->head, LENGTH_BYTES);
}

static bool is_zlib(const struct source *source)
{
    uint8_t header[HEADER_BYTES] = {0};
    uLongf size = sizeof header;
    uncompress(header, &size, source->head, source->head_size);
    return size == sizeof header && is_intact(header, LENGTH_BYTES);
}

/* Parallel writers leave shards with no records, which have no bytes either. */
static bool recognizes(const struct source *source)
{
    return tfrecord_is_plain(source) || is_zlib(source) ||
           (source->head_size == 0 && shards_is_named_as(source, &format_tfrecord));
}

static bool blame(uint64_t record, uint64_t position, struct error *error)
{
    return fail_within(error, "record %" PRIu64 ", at byte %" PRIu64, record, position);
}

/* How much of the block is whole records whose lengths are intact. */
static uint64_t measure_records(const struct records *records)
{
    uint64_t whole = 0;
    while (records->filled - whole >= FRAME_BYTES) {
        const uint8_t *header = records->block.data + whole;
        if (length_of(header) > records->filled - whole - FRAME_BYTES ||
            !is_intact(header, LENGTH_BYTES)) {
            break;
        }
        whole += length_of(header) + FRAME_BYTES;
    }
    return whole;
}

/*
 * Takes `bytes` of whole records out of the block. A gzipped file's go to the stash in one write.
 */
static bool take_records(struct records *records, uint64_t bytes, struct error *error)
{
    uint8_t *block = records->block.data;
    struct extent extent;
    if (!source_locate(records->source, records->position, block, bytes, &extent, error)) {
        return false;
    }
    for (uint64_t offset = 0; offset < bytes; offset += length_of(block + offset) + FRAME_BYTES) {
        const uint8_t *data = block + offset + HEADER_BYTES;
        const uint64_t length = length_of(block + offset);
        const uint64_t record = records->collector.rows;
        if (!is_intact(data, length)) {
            error_set(error, ERROR_DATA, "the data does not match its checksum; replace the file");
            return blame(record, records->position + offset, error);
        }
        const struct extent place = {.file = extent.file,
                                     .offset = extent.offset + offset + HEADER_BYTES};
        if (!example_collect(&records->collector, (struct wire){data, data + length}, place,
                             error)) {
            return blame(record, records->position + offset, error);
        }
    }
    records->position += bytes;
    records->filled -= bytes;
    memmove(block, block + bytes, records->filled);
    return true;
}

/* The block begins with a record that it does not hold. That is good only if it is too small. */
static bool grow_block(struct records *records, struct error *error)
{
    struct buffer *block = &records->block;
    if (records->filled >= HEADER_BYTES && !is_intact(block->data, LENGTH_BYTES)) {
        return fail(error, ERROR_DATA, "the length does not match its checksum; replace the file");
    }
    const uint64_t length = records->filled >= HEADER_BYTES ? length_of(block->data) : 0;
    if (length > RECORD_BYTES_MAX) {
        return fail(error, ERROR_DATA, "it has %s, and a record must have less than 2 GiB",
                    size_text(length).text);
    }
    if (records->filled < block->size) {
        return fail(error, ERROR_DATA, "it is cut off after %" PRIu64 " bytes; replace the file",
                    records->filled);
    }
    /* By steps, so that a length alone cannot claim memory. */
    struct buffer larger;
    if (!buffer_create(&larger, block->ledger, MIN(length + FRAME_BYTES, block->size * 4), error)) {
        return false;
    }
    memcpy(larger.data, block->data, records->filled);
    buffer_replace(block, &larger);
    return true;
}

static bool read_records(struct records *records, struct error *error)
{
    for (;;) {
        size_t size = records->block.size - records->filled;
        if (!source_read(records->source, records->block.data + records->filled, &size, error)) {
            return false;
        }
        records->filled += size;
        if (records->filled == 0) {
            return true;
        }
        const uint64_t bytes = measure_records(records);
        if (bytes == 0 && !grow_block(records, error)) {
            return blame(records->collector.rows, records->position, error);
        }
        if (bytes > 0 && !take_records(records, bytes, error)) {
            return false;
        }
    }
}

static bool check_features(const struct collector *collector, struct error *error)
{
    return collector->count > 0 || collector->rows == 0 ||
           fail(error, ERROR_DATA,
                "no record has a feature; gpufeed reads only tf.Example and tf.SequenceExample");
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    if (source->head_size && !tfrecord_is_plain(source)) {
        return fail(error, ERROR_DATA,
                    "it is a TFRecord file compressed with ZLIB; write it with GZIP or with no "
                    "compression");
    }
    struct ledger *ledger = source->listing->watch->ledger;
    struct records records = {.source = source,
                              .collector = {.catalog = catalog, .ledger = ledger}};
    const bool is_done = buffer_create(&records.block, ledger, BLOCK_BYTES, error) &&
                         read_records(&records, error) &&
                         check_features(&records.collector, error) &&
                         collector_add_fields(&records.collector, error);
    buffer_destroy(&records.block);
    collector_finalize(&records.collector);
    return is_done;
}

static bool finish(struct catalog *catalog, struct error *error)
{
    return example_fields_settle(catalog, error) && tfds_apply(catalog, error);
}

const struct format format_tfrecord = {
    .name = "tfrecord",
    .description = "a TFRecord file",
    .endings = (const char *const[]){".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record", NULL},
    .options = OPTIONS_OF_IMAGES | OPTION_SPLIT,
    .may_be_gzipped = true,
    .fills_folders = true,
    .is_loose = true,
    .claims = shards_name_is_numbered,
    .recognizes = recognizes,
    .scan = scan,
    .choose = tfds_choose,
    .finish = finish,
};
