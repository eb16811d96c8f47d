#include "daemon/core/buffer.h"

#include "tests/unit/testing.h"

#include <pthread.h>

static struct ledger ledger_of(uint64_t budget)
{
    return (struct ledger){.name = "GPU", .option = "--device-memory", .budget = budget};
}

static void work_may_use_the_whole_budget(void **state)
{
    struct ledger ledger = ledger_of(8 * MIB);
    assert_succeeds(ledger_charge(&ledger, 8 * MIB, FOR_WORK, &error));
    assert_int_equal(ledger_room(&ledger, FOR_WORK), 0);
    assert_int_equal(ledger_room(&ledger, FOR_CACHE), 0);
}

static void the_cache_leaves_a_quarter_for_work(void **state)
{
    struct ledger ledger = ledger_of(8 * MIB);
    assert_succeeds(ledger_charge(&ledger, 6 * MIB, FOR_CACHE, &error));
    assert_false(ledger_charge(&ledger, 1, FOR_CACHE, &error));
    assert_int_equal(ledger_room(&ledger, FOR_WORK), 2 * MIB);
}

static void the_cache_leaves_no_more_than_four_gibibytes(void **state)
{
    struct ledger ledger = ledger_of(80 * GIB);
    assert_int_equal(ledger_room(&ledger, FOR_CACHE), 76 * GIB);
}

static void data_in_transit_does_not_crowd_out_its_place_in_the_cache(void **state)
{
    struct ledger ledger = ledger_of(8 * MIB);
    assert_succeeds(ledger_charge(&ledger, MIB, FOR_TRANSIT, &error));
    assert_int_equal(ledger_room(&ledger, FOR_CACHE), 6 * MIB);
    assert_succeeds(ledger_charge(&ledger, 2 * MIB, FOR_TRANSIT, &error));
    assert_int_equal(ledger_room(&ledger, FOR_CACHE), 5 * MIB);
    ledger_refund(&ledger, 3 * MIB, FOR_TRANSIT);
    assert_int_equal(ledger_room(&ledger, FOR_CACHE), 6 * MIB);
}

static void a_refusal_charges_nothing_and_names_the_flag(void **state)
{
    struct ledger ledger = ledger_of(8 * MIB);
    assert_succeeds(ledger_charge(&ledger, 5 * MIB, FOR_WORK, &error));
    assert_fails(ledger_charge(&ledger, 4 * MIB, FOR_WORK, &error), ERROR_MEMORY,
                 "4.0 MiB is needed, but the GPU budget of 8.0 MiB has 3.0 MiB left; start the "
                 "daemon with a larger --device-memory");
    assert_false(ledger_charge(&ledger, UINT64_MAX, FOR_WORK, &error));
    assert_int_equal(ledger.used, 5 * MIB);
}

static void a_buffer_refunds_its_charge_even_after_it_has_shrunk(void **state)
{
    struct ledger ledger = ledger_of(8 * MIB);
    struct buffer buffer;
    assert_succeeds(buffer_create(&buffer, &ledger, MIB, &error));
    assert_int_equal(ledger.used, MIB);
    buffer.size = 1;
    buffer_destroy(&buffer);
    buffer_destroy(&buffer);
    assert_int_equal(ledger.used, 0);
}

struct spender {
    pthread_t thread;
    struct ledger *ledger;
    uint64_t granted;
};

static void *spend(void *argument)
{
    struct spender *spender = argument;
    struct error refusal;
    while (ledger_charge(spender->ledger, 1, FOR_WORK, &refusal)) {
        spender->granted++;
    }
    return NULL;
}

static void threads_that_race_are_granted_exactly_the_budget(void **state)
{
    struct ledger ledger = ledger_of(2 * MIB);
    struct spender spenders[4] = {0};
    for (size_t index = 0; index < COUNT_OF(spenders); index++) {
        spenders[index].ledger = &ledger;
        assert_int_equal(pthread_create(&spenders[index].thread, NULL, spend, &spenders[index]), 0);
    }
    uint64_t granted = 0;
    for (size_t index = 0; index < COUNT_OF(spenders); index++) {
        pthread_join(spenders[index].thread, NULL);
        granted += spenders[index].granted;
    }
    assert_int_equal(granted, 2 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_may_use_the_whole_budget),
        cmocka_unit_test(the_cache_leaves_a_quarter_for_work),
        cmocka_unit_test(the_cache_leaves_no_more_than_four_gibibytes),
        cmocka_unit_test(data_in_transit_does_not_crowd_out_its_place_in_the_cache),
        cmocka_unit_test(a_refusal_charges_nothing_and_names_the_flag),
        cmocka_unit_test(a_buffer_refunds_its_charge_even_after_it_has_shrunk),
        cmocka_unit_test(threads_that_race_are_granted_exactly_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
