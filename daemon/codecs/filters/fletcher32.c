/* Fletcher's two sums, over big-endian words of 16 bits. A last odd byte is a word's high half. */
#include "base/size.h"
#include "daemon/codecs/hdf5_filters.h"

#include <string.h>

enum {
    MODULUS = 65535,
    RUN_WORDS = 256, /* so few that a run's sums fit 32 bits */
};

struct sums {
    uint64_t plain;
    uint64_t weighted;
};

/* With weights in place of a running sum, no step waits for the one before. */
static void add_run(struct sums *sums, const uint8_t *data, uint32_t words)
{
    uint32_t plain = 0;
    uint32_t weighted = 0;
    for (size_t index = 0; index < words; index++) {
        const uint32_t word = (uint32_t)data[2 * index] << 8 | data[2 * index + 1];
        plain += word;
        weighted += word * (words - (uint32_t)index);
    }
    sums->weighted = (sums->weighted + sums->plain * words + weighted) % MODULUS;
    sums->plain = (sums->plain + plain) % MODULUS;
}

static struct sums sum(const uint8_t *data, uint64_t size)
{
    struct sums sums = {0};
    for (uint64_t word = 0; word < size / 2; word += RUN_WORDS) {
        add_run(&sums, data + 2 * word, (uint32_t)MIN(size / 2 - word, RUN_WORDS));
    }
    if (size % 2) {
        add_run(&sums, (const uint8_t[]){data[size - 1], 0}, 1);
    }
    return sums;
}

/* The modulus itself may be stored for zero. */
static bool are_equal(struct sums sums, uint16_t plain, uint16_t weighted)
{
    return sums.plain == plain % MODULUS && sums.weighted == weighted % MODULUS;
}

bool filter_fletcher32(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    uint16_t stored[2];
    if (chunk->size < sizeof stored) {
        return fail(error, ERROR_DATA,
                    "the data is cut off before its Fletcher-32 checksum; replace the file");
    }
    chunk->size -= sizeof stored;
    memcpy(stored, chunk->data + chunk->size, sizeof stored);
    const struct sums sums = sum(chunk->data, chunk->size);
    /* HDF5 before 1.6.3 stored each sum in the other byte order. */
    if (!are_equal(sums, stored[0], stored[1]) &&
        !are_equal(sums, __builtin_bswap16(stored[0]), __builtin_bswap16(stored[1]))) {
        return fail(error, ERROR_DATA,
                    "the data does not match its Fletcher-32 checksum; replace the file");
    }
    return true;
}
