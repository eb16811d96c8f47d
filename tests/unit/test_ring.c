#include "daemon/feed/ring.h"

#include "tests/unit/device_fixture.h"

#define SEGMENT (64 * KIB)

static struct ring ring;

static int set_up(void **state)
{
    open_devices(state);
    assert_succeeds(ring_initialize(&ring, 2, &error));
    return 0;
}

static int tear_down(void **state)
{
    ring_finalize(&ring);
    return close_devices(state);
}

static uint8_t *add_segment(size_t field, uint64_t slot_bytes)
{
    struct segment *segment = segment_create(host, SEGMENT, &error);
    assert_succeeds(segment && ring_add(&ring, field, segment, slot_bytes, &error));
    return segment->address;
}

static void a_segment_is_cut_into_whole_slots(void **state)
{
    uint8_t *address = add_segment(0, 20 * KIB);
    for (uint64_t index = 0; index < 3; index++) {
        assert_ptr_equal(ring_address(&ring, ring_take(&ring, 0, 1)), address + index * 20 * KIB);
    }
    assert_int_equal(ring_take(&ring, 0, 1), NO_SLOT);
    assert_int_equal(ring.fields[0].taken_count, 3);
    assert_int_equal(ring.bytes, SEGMENT);
}

static void a_field_never_takes_the_slots_of_another(void **state)
{
    uint8_t *address = add_segment(1, SEGMENT);
    ring_put(&ring, ring_take(&ring, 1, 1));
    assert_int_equal(ring_take(&ring, 0, 1), NO_SLOT);
    assert_ptr_equal(ring_address(&ring, ring_take(&ring, 1, 1)), address);
}

static void slots_that_are_too_small_are_passed_over_and_kept(void **state)
{
    uint8_t *large = add_segment(0, SEGMENT);
    uint8_t *small = add_segment(0, KIB);
    assert_ptr_equal(ring_address(&ring, ring_take(&ring, 0, KIB + 1)), large);
    assert_int_equal(ring_take(&ring, 0, KIB + 1), NO_SLOT);
    assert_ptr_equal(ring_address(&ring, ring_take(&ring, 0, KIB)), small);
}

static void a_lent_slot_is_free_only_once_it_is_given_back(void **state)
{
    add_segment(0, SEGMENT);
    uint32_t slot = ring_take(&ring, 0, 1);
    ring_lend(&ring, slot);
    assert_int_equal(ring_take(&ring, 0, 1), NO_SLOT);
    assert_succeeds(ring_take_back(&ring, slot, &error));
    assert_int_equal(ring.fields[0].taken_count, 0);
    assert_int_equal(ring_take(&ring, 0, 1), slot);
}

static void a_slot_that_is_being_written_cannot_be_given_back(void **state)
{
    add_segment(0, SEGMENT);
    assert_fails(ring_take_back(&ring, ring_take(&ring, 0, 1), &error), ERROR_INVALID,
                 "slot 0 was given back, but is not on loan");
    assert_int_equal(ring_take(&ring, 0, 1), NO_SLOT);
}

static void a_slot_cannot_be_given_back_twice(void **state)
{
    add_segment(0, SEGMENT);
    ring_lend(&ring, ring_take(&ring, 0, 1));
    assert_succeeds(ring_take_back(&ring, 0, &error));
    assert_fails(ring_take_back(&ring, 0, &error), ERROR_INVALID,
                 "slot 0 was given back, but is not on loan");
}

static void a_slot_that_does_not_exist_cannot_be_given_back(void **state)
{
    add_segment(0, SEGMENT);
    assert_fails(ring_take_back(&ring, 1, &error), ERROR_INVALID,
                 "slot 1 was given back, but is not on loan");
    assert_fails(ring_take_back(&ring, NO_SLOT, &error), ERROR_INVALID,
                 "slot 4294967295 was given back, but is not on loan");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_segment_is_cut_into_whole_slots),
        TEST(a_field_never_takes_the_slots_of_another),
        TEST(slots_that_are_too_small_are_passed_over_and_kept),
        TEST(a_lent_slot_is_free_only_once_it_is_given_back),
        TEST(a_slot_that_is_being_written_cannot_be_given_back),
        TEST(a_slot_cannot_be_given_back_twice),
        TEST(a_slot_that_does_not_exist_cannot_be_given_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
