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
    STRETCH_MAX = 128,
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
static void pass_network(const struct permutation *permutation, uint64_t *values, size_t count)
{
    for (int round = 0; round < permutation->rounds; round += 2) {
        for (size_t index = 0; index < count; index++) {
            uint64_t low = values[index] & permutation->low_mask;
            uint64_t high = values[index] >> permutation->low_bits;
            high = (high + mix(low ^ permutation->keys[round])) & permutation->high_mask;
            low = (low + mix(high ^ permutation->keys[round + 1])) & permutation->low_mask;
            values[index] = high << permutation->low_bits | low;
        }
    }
}

/* Several walks go side by side, since each is one long chain of products and an unlikely exit. */
static void permute(const struct permutation *permutation, uint64_t *values, size_t count)
{
    uint64_t walking[STRETCH_MAX];
    size_t places[STRETCH_MAX];
    for (size_t index = 0; index < count; index++) {
        walking[index] = values[index];
        places[index] = index;
    }
    while (count) {
        pass_network(permutation, walking, count);
        size_t left = 0;
        for (size_t index = 0; index < count; index++) {
            values[places[index]] = walking[index];
            walking[left] = walking[index];
            places[left] = places[index];
            left += walking[index] >= permutation->length;
        }
        count = left;
    }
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

/* The members at consecutive places of an epoch, within one pass through the population. */
static void draw_stretch(const struct order *order, uint64_t epoch, uint64_t first,
                         uint64_t *members, size_t count)
{
    const struct population *population = &order->population;
    if (population->sums) {
        uint64_t key = random_key(order->seed, STREAM_WEIGHTED, epoch);
        for (size_t index = 0; index < count; index++) {
            members[index] = pick(population, mix_in(key, first + index));
        }
        return;
    }
    uint64_t pass = first / population->count;
    for (size_t index = 0; index < count; index++) {
        members[index] = first - pass * population->count + index;
    }
    if (order->shuffle) {
        uint64_t key = random_key(order->seed, STREAM_ORDER, epoch);
        const struct permutation permutation =
            permutation_for(population->count, pass ? mix_in(~key, pass) : key);
        permute(&permutation, members, count);
    }
}

void order_draw(const struct order *order, struct position position, uint64_t *rows,
                int64_t *indices)
{
    const struct population *population = &order->population;
    uint64_t start = order_batch_start(order, position);
    uint64_t count = order_batch_rows(order, position);
    for (uint64_t row = 0; row < count;) {
        /* Padding repeats the epoch from its start, so it is real data. */
        uint64_t place = (start + row) % order->length;
        uint64_t stretch = MIN(MIN(count - row, STRETCH_MAX), order->length - place);
        stretch = MIN(stretch, population->count - place % population->count);
        draw_stretch(order, position.epoch, place, rows + row, stretch);
        row += stretch;
    }
    for (uint64_t row = 0; row < count; row++) {
        rows[row] = row_of(population, rows[row]);
        indices[row] = start + row < order->length ? (int64_t)rows[row] : -1;
    }
}

uint64_t order_stand_in(const struct order *order, uint64_t epoch, uint64_t place, uint32_t attempt)
{
    uint64_t key = mix_in(mix_in(random_key(order->seed, STREAM_STAND_INS, epoch), place), attempt);
    return row_of(&order->population, pick(&order->population, key));
}
