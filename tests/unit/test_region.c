#include "daemon/device/region.h"

#include "tests/unit/device_fixture.h"

#include <errno.h>
#include <unistd.h>

#define SEGMENT (2 * MIB)

static const uint8_t zeros[SEGMENT];

static struct region *create(struct device *device, uint64_t capacity)
{
    struct region *region =
        region_create(device, "", capacity, region_choose_segment_bytes(device, capacity), &error);
    assert_succeeds(region);
    assert_int_equal(region->segment_bytes, SEGMENT);
    return region;
}

static void a_new_region_takes_no_memory(void **state)
{
    struct region *region = create(host, 1024 * GIB);
    assert_int_equal(host->ledger.used, 0);
    region_destroy(region);
}

static void a_vast_region_has_a_table_of_bounded_size(void **state)
{
    struct region *region = region_create(host, "", 1024 * (1024 * GIB), SEGMENT, &error);
    assert_succeeds(region);
    assert_true(region->segment_count * sizeof *region->segments <= 8 * MIB);
    region_destroy(region);
}

static void the_host_backs_only_what_is_written(void **state)
{
    struct region *region = create(host, 8 * SEGMENT);
    assert_succeeds(region_back(region, 3 * SEGMENT - 1, 2, &error));
    for (size_t index = 0; index < region->segment_count; index++) {
        assert_int_equal(region->segments[index] != NULL, index == 2 || index == 3);
    }
    assert_int_equal(host->ledger.used, 2 * SEGMENT);
    region_destroy(region);
}

static void a_gpu_backs_from_the_start_with_no_gaps(void **state)
{
    struct device *gpu = need_gpu();
    struct region *region = create(gpu, 8 * SEGMENT);
    assert_succeeds(region_back(region, 3 * SEGMENT - 1, 2, &error));
    for (size_t index = 0; index < region->segment_count; index++) {
        assert_int_equal(region->segments[index] != NULL, index <= 3);
    }
    assert_int_equal(gpu->ledger.used, 4 * SEGMENT);
    region_destroy(region);
}

static void the_last_segment_is_no_larger_than_it_must_be(void **state)
{
    struct region *region = create(host, SEGMENT + 1);
    assert_succeeds(region_back(region, 0, SEGMENT + 1, &error));
    assert_int_equal(host->ledger.used, SEGMENT + host->granularity);
    assert_false(region_has_room(region, SEGMENT, host->granularity + 1));
    region_destroy(region);
}

static void a_range_that_does_not_fit_the_budget_takes_nothing(void **state)
{
    struct region *region = create(host, BUDGET);
    assert_fails(region_back(region, 0, 49 * MIB, &error), ERROR_MEMORY,
                 "the host cache has no room for 49.0 MiB");
    assert_int_equal(host->ledger.used, 0);
    region_destroy(region);
}

static void what_is_backed_still_has_room_when_the_cache_is_full(void **state)
{
    struct region *region = create(host, BUDGET);
    assert_succeeds(region_back(region, 0, 48 * MIB, &error));
    assert_true(region_has_room(region, 48 * MIB - 1, 1));
    assert_false(region_has_room(region, 48 * MIB, 1));
    region_destroy(region);
}

static void appended_ranges_are_aligned_and_a_refused_one_leaves_no_gap(void **state)
{
    struct region *region = create(host, BUDGET);
    uint64_t offset = 1;
    assert_succeeds(region_append(region, 17, &offset, &error));
    assert_int_equal(offset, 0);
    assert_false(region_append(region, BUDGET, &offset, &error));
    assert_succeeds(region_append(region, 1, &offset, &error));
    assert_int_equal(offset, 32);
    region_destroy(region);
}

static void a_range_has_a_segment_only_if_it_lies_in_one(void **state)
{
    struct region *region = create(host, 2 * SEGMENT);
    assert_succeeds(region_back(region, 0, 2 * SEGMENT, &error));
    assert_ptr_equal(region_segment(region, region->base + SEGMENT - 8, 8), region->segments[0]);
    assert_ptr_equal(region_segment(region, region->base + SEGMENT, SEGMENT), region->segments[1]);
    assert_null(region_segment(region, region->base + SEGMENT - 8, 9));
    region_destroy(region);
}

static void a_gpu_writes_across_pinned_segments(void **state)
{
    static uint8_t content[SEGMENT + 200];
    struct device *gpu = need_gpu();
    struct region *region = create(host, 3 * SEGMENT);
    assert_succeeds(region_back(region, SEGMENT - 100, sizeof content, &error));
    for (size_t index = 0; index < region->segment_count; index++) {
        assert_true(segment_pin(region->segments[index], gpu));
    }
    for (size_t index = 0; index < sizeof content; index++) {
        content[index] = (uint8_t)(index % 251);
    }
    assert_succeeds(
        region_write(region, SEGMENT - 100, content, sizeof content, gpu, NULL, &error));
    assert_succeeds(gpu->operations->wait(gpu, &error));
    assert_holds(host, region->base + SEGMENT - 100, content, sizeof content);
    region_destroy(region);
}

static void a_gpu_segment_is_rounded_up_and_zeroed(void **state)
{
    struct device *gpu = need_gpu();
    struct segment *segment = segment_create(gpu, 1, &error);
    assert_succeeds(segment);
    assert_int_equal(gpu->ledger.used, gpu->granularity);
    assert_holds(gpu, segment->address, zeros, sizeof zeros);
    segment_destroy(segment);
}

static void a_host_segment_cannot_be_resized_through_its_descriptor(void **state)
{
    struct segment *segment = segment_create(host, MIB, &error);
    assert_succeeds(segment);
    assert_true(ftruncate(segment->descriptor, 0) < 0 && errno == EPERM);
    assert_true(ftruncate(segment->descriptor, 2 * MIB) < 0 && errno == EPERM);
    segment_destroy(segment);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_devices, close_devices)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_new_region_takes_no_memory),
        TEST(a_vast_region_has_a_table_of_bounded_size),
        TEST(the_host_backs_only_what_is_written),
        TEST(a_gpu_backs_from_the_start_with_no_gaps),
        TEST(the_last_segment_is_no_larger_than_it_must_be),
        TEST(a_range_that_does_not_fit_the_budget_takes_nothing),
        TEST(what_is_backed_still_has_room_when_the_cache_is_full),
        TEST(appended_ranges_are_aligned_and_a_refused_one_leaves_no_gap),
        TEST(a_range_has_a_segment_only_if_it_lies_in_one),
        TEST(a_gpu_writes_across_pinned_segments),
        TEST(a_gpu_segment_is_rounded_up_and_zeroed),
        TEST(a_host_segment_cannot_be_resized_through_its_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
