#include "daemon/formats/shards/string_lists.h"

#include "base/memory.h"
#include "daemon/formats/shards/parts.h"
#include "daemon/formats/shards/strings.h"

/* The message that a field of bytes is all of: a tag of one byte and a size come first. */
static struct extent enclose(struct extent extent)
{
    uint64_t header = 2;
    for (uint64_t rest = extent.bytes >> 7; rest; rest >>= 7) {
        header++;
    }
    extent.offset -= header;
    extent.bytes += header;
    return extent;
}

static void complete_row(struct extent *strings, struct extent *lengths)
{
    if (strings->file == FILE_ABSENT || !strings->offset) {
        /* As VarLenFeature has it, a record that lacks the list has an empty one. */
        *strings = (struct extent){0};
        *lengths = *strings;
    } else if (strings->bytes == strings->length) {
        *strings = enclose(enclose(*strings));
        *lengths = *strings;
        lengths->length = 1;
    }
}

/* A part has no extents if its shard lacks the field. */
static bool prepare(struct field *part, const struct encoding *encoding, struct error *error)
{
    part->layout = LAYOUT_SAMPLES;
    part->encoding = *encoding;
    if (!part->extents) {
        part->extents = allocate(part->rows, sizeof *part->extents, error);
        part->extent_count = part->extents ? part->rows : 0;
    }
    return part->extents != NULL;
}

bool string_lists_complete(struct field *strings, struct field *lengths, struct error *error)
{
    const struct encoding of_strings = {.chain = {codec_listed_strings},
                                        .shape = {DTYPE_UINT8, 1, {SIZE_VARIES}}};
    const struct encoding of_lengths = {.chain = {codec_listed_lengths},
                                        .shape = {DTYPE_INT64, 1, {SIZE_VARIES}}};
    strings->encoding = (struct encoding){.shape = of_strings.shape};
    lengths->encoding = (struct encoding){.shape = of_lengths.shape};
    struct field *theirs = parts_begin(lengths);
    for (struct field *part = parts_begin(strings); part < parts_end(strings); part++, theirs++) {
        if (!prepare(part, &of_strings, error) || !prepare(theirs, &of_lengths, error)) {
            return false;
        }
        for (uint64_t row = 0; row < part->rows; row++) {
            complete_row(&part->extents[row], &theirs->extents[row]);
        }
    }
    return true;
}
