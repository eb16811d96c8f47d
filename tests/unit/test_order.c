#include "daemon/feed/order.h"

#include "tests/unit/testing.h"

enum {
    ROWS_MAX = 70000
};

static uint64_t rows[ROWS_MAX];
static int64_t indices[ROWS_MAX];

static struct order shuffled(uint64_t length, uint64_t batch_size)
{
    return (struct order){.population = {.count = length, .step = 1},
                          .length = length,
                          .batch_size = batch_size,
                          .world = 1,
                          .shuffle = true};
}

static void draw_batch(struct order order, uint64_t epoch, uint64_t samples)
{
    order_draw(&order, (struct position){epoch, samples}, rows, indices);
}

static int compare_rows(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

/* Sorts the rows. */
static void assert_distinct_and_below(size_t count, uint64_t length)
{
    qsort(rows, count, sizeof *rows, compare_rows);
    for (size_t index = 1; index < count; index++) {
        assert_true(rows[index - 1] < rows[index]);
    }
    assert_true(rows[count - 1] < length);
}

/*
 * Pearson's statistic must lie within five deviations of what chance gives, on the cube-root scale
 * of Wilson and Hilferty, on which it is close to normal. Too even is as wrong as too uneven.
 */
static void assert_uniform(const uint32_t *counts, size_t cells, size_t freedom)
{
    double expected = 0;
    double statistic = 0;
    for (size_t cell = 0; cell < cells; cell++) {
        expected += counts[cell] / (double)cells;
    }
    for (size_t cell = 0; cell < cells; cell++) {
        statistic += pow(counts[cell] - expected, 2) / expected;
    }
    double variance = 2 / (9 * (double)freedom);
    double deviations = (cbrt(statistic / (double)freedom) - 1 + variance) / sqrt(variance);
    if (!(fabs(deviations) < 5)) {
        fail_msg("chi-square is %.1f on %zu degrees of freedom", statistic, freedom);
    }
}

static void an_epoch_is_a_permutation(void **state)
{
    const uint64_t large[] = {1023, 1024, 1025, 4095, 4096, 4097, 50000, 65536, 65537};
    for (uint64_t index = 0; index < 300 + COUNT_OF(large); index++) {
        uint64_t length = index < 300 ? index + 1 : large[index - 300];
        draw_batch(shuffled(length, length), index, 0);
        assert_distinct_and_below(length, length);
    }
}

static void samples_of_a_huge_epoch_are_distinct_and_spread_over_all_of_it(void **state)
{
    const uint64_t lengths[] = {1000000007,  4 * GIB - 1, 4 * GIB,
                                4 * GIB + 1, 5850000000,  SIZE_LIMIT};
    for (const uint64_t *length = lengths; length < lengths + COUNT_OF(lengths); length++) {
        draw_batch(shuffled(*length, ROWS_MAX), 0, *length - ROWS_MAX);
        assert_distinct_and_below(ROWS_MAX, *length);
        uint32_t high[100] = {0};
        uint32_t low[128] = {0};
        for (size_t row = 0; row < ROWS_MAX; row++) {
            high[rows[row] * COUNT_OF(high) / *length]++;
            low[rows[row] % COUNT_OF(low)]++;
        }
        assert_uniform(high, COUNT_OF(high), COUNT_OF(high) - 1);
        assert_uniform(low, COUNT_OF(low), COUNT_OF(low) - 1);
    }
}

/* Numbers the permutations of a length from 0. */
static size_t rank_of_permutation(size_t length)
{
    size_t rank = 0;
    for (size_t place = 0; place < length; place++) {
        rank *= length - place;
        for (size_t later = place + 1; later < length; later++) {
            rank += rows[later] < rows[place];
        }
    }
    return rank;
}

static void every_order_of_a_tiny_dataset_is_as_likely(void **state)
{
    size_t permutations = 1;
    for (size_t length = 2; length <= 5; length++) {
        uint32_t counts[120] = {0};
        permutations *= length;
        for (uint64_t epoch = 0; epoch < 6000; epoch++) {
            draw_batch(shuffled(length, length), epoch, 0);
            counts[rank_of_permutation(length)]++;
        }
        assert_uniform(counts, permutations, permutations - 1);
    }
}

/* One length has few bits and more rounds, and the other has not. */
static const uint64_t middling_lengths[] = {3000, 5000};

static void a_position_takes_every_sample_as_often(void **state)
{
    for (size_t index = 0; index < COUNT_OF(middling_lengths); index++) {
        uint64_t length = middling_lengths[index];
        for (uint64_t position = 0; position < length; position += length / 2 - 1) {
            uint32_t counts[5000] = {0};
            for (uint64_t epoch = 0; epoch < 10 * length; epoch++) {
                draw_batch(shuffled(length, 1), epoch, position);
                counts[rows[0]]++;
            }
            assert_uniform(counts, length, length - 1);
        }
    }
}

static void a_sample_tells_nothing_of_its_position_or_its_neighbour(void **state)
{
    const size_t bins = 50;
    for (size_t index = 0; index < COUNT_OF(middling_lengths); index++) {
        uint64_t length = middling_lengths[index];
        uint32_t pairs[50 * 50] = {0};
        uint32_t gaps[5000] = {0};
        for (struct order order = shuffled(length, length); order.seed < 100; order.seed++) {
            draw_batch(order, 0, 0);
            for (size_t place = 0; place < length; place++) {
                pairs[place * bins / length * bins + rows[place] * bins / length]++;
                gaps[(rows[(place + 1) % length] + length - rows[place]) % length]++;
            }
        }
        assert_uniform(pairs, bins * bins, (bins - 1) * (bins - 1));
        assert_uniform(gaps + 1, length - 1, length - 2);
    }
}

static void seed_and_epoch_do_not_stand_in_for_each_other(void **state)
{
    uint64_t firsts[64];
    for (uint64_t index = 0; index < COUNT_OF(firsts); index++) {
        struct order order = shuffled(SIZE_LIMIT, 1);
        order.seed = index / 8;
        draw_batch(order, index % 8, 0);
        firsts[index] = rows[0];
    }
    memcpy(rows, firsts, sizeof firsts);
    assert_distinct_and_below(COUNT_OF(firsts), SIZE_LIMIT);
}

static void any_world_takes_slices_of_the_same_order(void **state)
{
    uint64_t whole[103];
    draw_batch(shuffled(103, 103), 7, 0);
    memcpy(whole, rows, sizeof whole);
    for (struct order order = shuffled(103, 4); order.world <= 30; order.world++) {
        struct position position = {.epoch = 7};
        uint64_t place = 0;
        order.pad_last = order.world == 1;
        for (uint64_t batch = 0; batch < order_batches(&order); batch++) {
            for (order.rank = 0; order.rank < order.world; order.rank++) {
                assert_int_equal(order_batch_rows(&order, position), 4);
                order_draw(&order, position, rows, indices);
                for (size_t row = 0; row < 4; row++, place++) {
                    assert_int_equal(rows[row], whole[place % 103]);
                    assert_int_equal(indices[row], place < 103 ? (int64_t)rows[row] : -1);
                }
            }
            position = order_next(&order, position);
        }
        assert_int_equal(place, round_up(103, 4 * order.world));
        assert_int_equal(position.epoch, 8);
        assert_int_equal(position.samples, 0);
    }
}

static void the_last_batch_is_short_unless_it_is_dropped(void **state)
{
    struct order order = shuffled(10, 4);
    assert_int_equal(order_batches(&order), 3);
    assert_int_equal(order_batch_rows(&order, order_next(&order, (struct position){0, 4})), 2);
    order.drop_last = true;
    assert_int_equal(order_batches(&order), 2);
    assert_int_equal(order_next(&order, (struct position){0, 4}).epoch, 1);
}

static void a_position_past_the_end_settles_on_the_next_epoch(void **state)
{
    const struct order order = shuffled(10, 4);
    assert_int_equal(order_settle(&order, (struct position){3, 9}).samples, 9);
    assert_int_equal(order_settle(&order, (struct position){3, 10}).epoch, 4);
    assert_int_equal(order_settle(&order, (struct position){3, UINT64_MAX}).samples, 0);
}

static void chosen_rows_come_in_their_order_when_not_shuffled(void **state)
{
    const uint64_t chosen[] = {9, 2, 2, 7};
    draw_batch(
        (struct order){
            .population = {.count = 4, .rows = chosen}, .length = 4, .batch_size = 4, .world = 1},
        5, 0);
    assert_memory_equal(rows, chosen, sizeof chosen);
    assert_memory_equal(indices, chosen, sizeof chosen);
}

static void a_falling_range_reaches_rows_past_32_bits(void **state)
{
    struct order order = shuffled(3, 3);
    order.population = (struct population){3, .first = 8 * GIB + 1, .step = -(int64_t)(4 * GIB)};
    order.shuffle = false;
    draw_batch(order, 0, 0);
    assert_memory_equal(rows, ((uint64_t[]){8 * GIB + 1, 4 * GIB + 1, 1}), 3 * sizeof *rows);
}

/* The six orders of three samples make 36 pairs. */
static void a_pass_of_a_long_epoch_tells_nothing_of_the_next(void **state)
{
    uint32_t counts[2][36] = {{0}};
    struct order order = shuffled(9, 3);
    order.population.count = 3;
    for (uint64_t epoch = 0; epoch < 6000; epoch++) {
        size_t ranks[3];
        for (size_t pass = 0; pass < COUNT_OF(ranks); pass++) {
            draw_batch(order, epoch, 3 * pass);
            ranks[pass] = rank_of_permutation(3);
        }
        counts[0][6 * ranks[0] + ranks[1]]++;
        counts[1][6 * ranks[1] + ranks[2]]++;
    }
    assert_uniform(counts[0], 36, 35);
    assert_uniform(counts[1], 36, 35);
}

static void a_batch_that_spans_passes_is_what_single_draws_give(void **state)
{
    uint64_t whole[40];
    struct order order = shuffled(COUNT_OF(whole), COUNT_OF(whole));
    order.population.count = 7;
    draw_batch(order, 2, 0);
    memcpy(whole, rows, sizeof whole);
    order.batch_size = 1;
    for (uint64_t place = 0; place < COUNT_OF(whole); place++) {
        draw_batch(order, 2, place);
        assert_int_equal(rows[0], whole[place]);
    }
}

static void a_weight_of_zero_is_never_drawn_wherever_it_stands(void **state)
{
    double sums[6];
    for (unsigned weighted = 1; weighted < 1U << COUNT_OF(sums); weighted++) {
        for (size_t member = 0; member < COUNT_OF(sums); member++) {
            sums[member] = (member ? sums[member - 1] : 0) + (weighted >> member & 1);
        }
        struct order order = shuffled(500, 500);
        order.population = (struct population){COUNT_OF(sums), .step = 1, .sums = sums};
        draw_batch(order, 0, 0);
        unsigned drawn = 0;
        unsigned stood_in = 0;
        for (uint64_t place = 0; place < order.length; place++) {
            drawn |= 1U << rows[place];
            stood_in |= 1U << order_stand_in(&order, 0, place, 0);
        }
        assert_int_equal(drawn, weighted);
        assert_int_equal(stood_in, weighted);
    }
}

/* Otherwise a bad sample would tend to stand in for itself, or for another that is bad. */
static void a_stand_in_tells_nothing_of_the_sample_or_of_other_stand_ins(void **state)
{
    const double sums[] = {1, 2, 3, 4, 5};
    for (int is_weighted = 0; is_weighted < 2; is_weighted++) {
        uint32_t counts[5 * 5 * 5 * 5] = {0};
        struct order order = shuffled(ROWS_MAX, ROWS_MAX);
        order.population = (struct population){5, .step = 1, .sums = is_weighted ? sums : NULL};
        draw_batch(order, 0, 0);
        for (uint64_t place = 0; place < ROWS_MAX; place++) {
            uint64_t cell = rows[place] * 5 + order_stand_in(&order, 0, place, 0);
            cell = cell * 5 + order_stand_in(&order, 0, place, 1);
            counts[cell * 5 + order_stand_in(&order, 1, place, 0)]++;
        }
        assert_uniform(counts, COUNT_OF(counts), COUNT_OF(counts) - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_is_a_permutation),
        cmocka_unit_test(samples_of_a_huge_epoch_are_distinct_and_spread_over_all_of_it),
        cmocka_unit_test(every_order_of_a_tiny_dataset_is_as_likely),
        cmocka_unit_test(a_position_takes_every_sample_as_often),
        cmocka_unit_test(a_sample_tells_nothing_of_its_position_or_its_neighbour),
        cmocka_unit_test(seed_and_epoch_do_not_stand_in_for_each_other),
        cmocka_unit_test(any_world_takes_slices_of_the_same_order),
        cmocka_unit_test(the_last_batch_is_short_unless_it_is_dropped),
        cmocka_unit_test(a_position_past_the_end_settles_on_the_next_epoch),
        cmocka_unit_test(chosen_rows_come_in_their_order_when_not_shuffled),
        cmocka_unit_test(a_falling_range_reaches_rows_past_32_bits),
        cmocka_unit_test(a_pass_of_a_long_epoch_tells_nothing_of_the_next),
        cmocka_unit_test(a_batch_that_spans_passes_is_what_single_draws_give),
        cmocka_unit_test(a_weight_of_zero_is_never_drawn_wherever_it_stands),
        cmocka_unit_test(a_stand_in_tells_nothing_of_the_sample_or_of_other_stand_ins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
