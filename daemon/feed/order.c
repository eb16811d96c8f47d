#include "daemon/feed/order.h"

#include "base/size.h"
#include "daemon/feed/random.h"

/*
 * A Feistel network permutes the numbers of some count of bits, and is walked until it lands below
 * the length. Narrow halves mix poorly, so there are at least eight bits and, for few, more rounds.
 */
enum {
    BITS_MIN = 8,
    FEW_BITS = 12,
    ROUNDS = 6,
    ROUNDS_FOR_FEW_BITS = 12,
};

struct permutation {
    uint64_t length;
    int low_bits;
    uint64_t low_mask;
    uint64_t high_mask;
    int rounds;
    uint64_t keys[ROUNDS_FOR_FEW_BITS];
};

static struct permutation permutation_for(uint64_t length, uint64_t key)
{
    int bits = MAX(64 - __builtin_clzll((length - 1) | 1), BITS_MIN);
    struct permutation permutation = {
        .length = length,
        .low_bits = bits / 2,
        .low_mask = (UINT64_C(1) << (bits / 2)) - 1,
        .high_mask = (UINT64_C(1) << (bits - bits / 2)) - 1,
        .rounds = bits <= FEW_BITS ? ROUNDS_FOR_FEW_BITS : ROUNDS,
    };
    for (int round = 0; round < permutation.rounds; round++) {
        permutation.keys[round] = mix_in(key, (uint64_t)round);
    }
    return permutation;
}

/* Adding, where the usual network has an exclusive or, lets odd permutations come up too. */
static uint64_t permute(const struct permutation *permutation, uint64_t value)
{
    do {
        uint64_t low = value & permutation->low_mask;
        uint64_t high = value >> permutation->low_bits;
        for (int round = 0; round < permutation->rounds; round += 2) {
            high = (high + mix(low ^ permutation->keys[round])) & permutation->high_mask;
            low = (low + mix(high ^ permutation->keys[round + 1])) & permutation->low_mask;
        }
        value = high << permutation->low_bits | low;
    } while (value >= permutation->length);
    return value;
}

static uint64_t global_batch(const struct order *order)
{
    return order->batch_size * order->world;
}

uint64_t order_batches(const struct order *order)
{
    return order->drop_last ? order->length / global_batch(order)
                            : divide_up(order->length, global_batch(order));
}

struct position order_settle(const struct order *order, struct position position)
{
    uint64_t left = order->length - MIN(position.samples, order->length);
    if (left < (order->drop_last ? global_batch(order) : 1)) {
        return (struct position){.epoch = position.epoch + 1};
    }
    return position;
}

struct position order_next(const struct order *order, struct position position)
{
    position.samples += global_batch(order);
    return order_settle(order, position);
}

uint64_t order_batch_rows(const struct order *order, struct position position)
{
    if (order_pads(order)) {
        return order->batch_size;
    }
    return MIN(order->batch_size, order->length - position.samples);
}

uint64_t order_batch_start(const struct order *order, struct position position)
{
    return position.samples + order->rank * order->batch_size;
}

static uint64_t row_of(const struct population *population, uint64_t member)
{
    return population->rows ? population->rows[member]
                            : population->first + member * (uint64_t)population->step;
}

/* Any member, by weight if there are weights. One that weighs nothing never comes up. */
static uint64_t pick(const struct population *population, uint64_t key)
{
    struct random random = {.key = key};
    if (!population->sums) {
        return random_bits(&random) % population->count;
    }
    /* The first whose sum reaches a point in (0, total]. */
    double point = population->sums[population->count - 1] * (1 - random_between(&random, 0, 1));
    uint64_t low = 0;
    uint64_t high = population->count - 1;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (population->sums[middle] < point) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Keeps the permutation of one pass through the population, since a batch rarely spans two. */
struct shuffler {
    const struct order *order;
    uint64_t epoch;
    uint64_t pass;
    struct permutation permutation;
};

static uint64_t member_at(struct shuffler *shuffler, uint64_t place)
{
    const struct order *order = shuffler->order;
    const struct population *population = &order->population;
    if (population->sums) {
        return pick(population,
                    mix_in(random_key(order->seed, STREAM_WEIGHTED, shuffler->epoch), place));
    }
    uint64_t pass = place < population->count ? 0 : place / population->count;
    place -= pass * population->count;
    if (!order->shuffle) {
        return place;
    }
    if (!shuffler->permutation.length || pass != shuffler->pass) {
        uint64_t key = random_key(order->seed, STREAM_ORDER, shuffler->epoch);
        shuffler->permutation = permutation_for(population->count, pass ? mix_in(~key, pass) : key);
        shuffler->pass = pass;
    }
    return permute(&shuffler->permutation, place);
}

void order_draw(const struct order *order, struct position position, uint64_t *rows,
                int64_t *indices)
{
    struct shuffler shuffler = {.order = order, .epoch = position.epoch};
    uint64_t start = order_batch_start(order, position);
    uint64_t count = order_batch_rows(order, position);

    for (uint64_t row = 0; row < count; row++) {
        /* Padding repeats the epoch from its start, so it is real data. */
        bool is_padding = start + row >= order->length;
        uint64_t place = is_padding ? (start + row) % order->length : start + row;
        rows[row] = row_of(&order->population, member_at(&shuffler, place));
        indices[row] = is_padding ? -1 : (int64_t)rows[row];
    }
}

uint64_t order_stand_in(const struct order *order, uint64_t epoch, uint64_t place, uint32_t attempt)
{
    uint64_t key = mix_in(mix_in(random_key(order->seed, STREAM_STAND_INS, epoch), place), attempt);
    return row_of(&order->population, pick(&order->population, key));
}
