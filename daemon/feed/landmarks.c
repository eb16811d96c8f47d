#include "daemon/feed/landmarks.h"

#include "base/memory.h"
#include "daemon/codecs/varying.h"
#include "daemon/feed/bring.h"

#include <stdlib.h>

#define TABLE_BYTES (64 * MIB) /* unless that leaves a sample too few */
#define PIECE_BYTES (4 * MIB)

enum {
    PLACES_MIN = 15,
    PLACES_MAX = 1023,
};

struct landmarks {
    const struct column *mask;
    uint32_t places_max;
    struct ledger *ledger;
    uint64_t bytes;
    /*
     * For each sample: 0 until it is known, or else one more than its count of places; and then
     * those, as offsets in elements. Two threads may write a sample's at once, but alike.
     */
    _Atomic uint32_t table[];
};

struct landmarks *landmarks_create(const struct column *mask, uint64_t rows, struct ledger *ledger,
                                   struct error *error)
{
    const uint64_t row_words =
        clamp(TABLE_BYTES / sizeof(uint32_t) / rows, PLACES_MIN + 1, PLACES_MAX + 1);
    const uint64_t bytes = sizeof(struct landmarks) + rows * row_words * sizeof(uint32_t);
    if (!ledger_charge(ledger, bytes, FOR_WORK, error)) {
        return NULL;
    }
    struct landmarks *landmarks = allocate(1, bytes, error);
    if (!landmarks) {
        ledger_refund(ledger, bytes, FOR_WORK);
        return NULL;
    }
    *landmarks = (struct landmarks){mask, (uint32_t)row_words - 1, ledger, bytes};
    return landmarks;
}

void landmarks_destroy(struct landmarks *landmarks)
{
    if (landmarks) {
        ledger_refund(landmarks->ledger, landmarks->bytes, FOR_WORK);
    }
    free(landmarks);
}

/* Every element of the foreground so far is as likely as any other to be among the places. */
struct reservoir {
    uint32_t size;
    uint32_t seen;
    uint32_t places[PLACES_MAX];
};

static void offer(struct reservoir *reservoir, uint32_t place)
{
    const uint64_t seen = reservoir->seen++;
    const uint64_t slot =
        seen < reservoir->size ? seen : (mix_in(STREAM_LANDMARKS, seen) >> 32) * (seen + 1) >> 32;
    if (slot < reservoir->size) {
        reservoir->places[slot] = place;
    }
}

static void scan(struct reservoir *reservoir, enum dtype type, const uint8_t *piece,
                 uint64_t offset, uint64_t bytes)
{
    static const uint8_t background[32];
    const uint32_t element = dtypes[type].size;
    for (uint64_t begin = 0; begin < bytes; begin += sizeof background) {
        const uint64_t end = MIN(begin + sizeof background, bytes);
        if (end - begin == sizeof background &&
            !memcmp(piece + begin, background, sizeof background)) {
            continue;
        }
        for (uint64_t at = begin; at < end; at += element) {
            if (load_double(type, piece + at, 0) > 0) {
                offer(reservoir, (uint32_t)((offset + at) / element));
            }
        }
    }
}

bool landmarks_find(struct landmarks *landmarks, struct device *device, struct lane *lane,
                    uint64_t row, const struct sample *sample, struct error *error)
{
    _Atomic uint32_t *entry = landmarks->table + row * (landmarks->places_max + 1);
    if (*entry) {
        return true;
    }
    struct round round = {.column = landmarks->mask, .device = device};
    struct reservoir reservoir = {.size = landmarks->places_max};
    for (uint64_t offset = 0; offset < sample->bytes; offset += PIECE_BYTES) {
        const uint64_t bytes = MIN(sample->bytes - offset, PIECE_BYTES);
        const uint8_t *piece = bring_to_host(&round, lane, sample, offset, bytes, error);
        if (!piece) {
            return false;
        }
        scan(&reservoir, landmarks->mask->field->encoding.shape.dtype, piece, offset, bytes);
    }
    const uint32_t count = MIN(reservoir.seen, reservoir.size);
    for (uint32_t index = 0; index < count; index++) {
        entry[1 + index] = reservoir.places[index];
    }
    *entry = 1 + count;
    return true;
}

struct landmark landmarks_pick(const struct landmarks *landmarks, uint64_t row,
                               const struct sample *sample, uint64_t sample_key)
{
    const _Atomic uint32_t *entry = landmarks->table + row * (landmarks->places_max + 1);
    const uint32_t count = *entry - 1;
    struct landmark landmark = {.is_found = count > 0};
    if (!landmark.is_found) {
        return landmark;
    }
    const struct shape shape =
        shape_of_picture(&landmarks->mask->field->encoding.shape, &sample->picture);
    int64_t rest = entry[1 + mix_in(sample_key, STREAM_LANDMARKS) % count];
    for (uint32_t axis = shape.rank; axis--; rest /= shape.sizes[axis]) {
        if (axis < AXES_MAX) {
            landmark.place[axis] = (int32_t)(rest % shape.sizes[axis]);
        }
    }
    return landmark;
}
