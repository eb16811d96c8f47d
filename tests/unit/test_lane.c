#include "daemon/device/lane.h"
#include "daemon/device/segment.h"

#include "tests/unit/device_fixture.h"

static struct lane *enter(struct device *device)
{
    lanes_add_user(device->lanes);
    return lane_enter(device->lanes, 0);
}

static void leave(struct device *device, struct lane *lane)
{
    assert_succeeds(lane_leave(lane, &error));
    lanes_remove_user(device->lanes);
}

static struct claim claim_of(struct lane *lane, uint64_t staging, uint64_t scratch)
{
    struct claim claim;
    assert_succeeds(lane_claim(lane, (struct lane_needs){staging, scratch}, &claim, &error));
    return claim;
}

static void the_host_reads_staging_in_place(void **state)
{
    struct lane *lane = enter(host);
    struct claim claim = claim_of(lane, 100, 0);
    assert_ptr_equal(claim.staged, claim.staging);
    assert_null(claim.scratch);
    leave(host, lane);
}

static void claims_are_aligned_and_side_by_side(void **state)
{
    struct lane *lane = enter(host);
    struct claim first = claim_of(lane, 1, LANE_ALIGNMENT + 1);
    struct claim second = claim_of(lane, 1, 1);
    assert_int_equal((uintptr_t)first.staging % LANE_ALIGNMENT, 0);
    assert_int_equal((uintptr_t)first.scratch % LANE_ALIGNMENT, 0);
    assert_ptr_equal(second.staging, first.staging + LANE_ALIGNMENT);
    assert_ptr_equal(second.scratch, first.scratch + 2 * LANE_ALIGNMENT);
    leave(host, lane);
}

/* Copies are queued, so staging that was handed out again too early would spoil earlier rounds. */
static void staging_is_not_reused_before_the_gpu_has_read_it(void **state)
{
    static uint8_t content[8 * MIB];
    struct device *gpu = need_gpu();
    struct segment *result = segment_create(gpu, sizeof content, &error);
    assert_succeeds(result);
    struct lane *lane = enter(gpu);
    for (uint64_t done = 0, round = 1; done < sizeof content; round++) {
        uint64_t bytes = (uint64_t)draw(1, 300000);
        bytes = MIN(bytes, sizeof content - done);
        struct claim claim = claim_of(lane, bytes, 1000);
        memset(content + done, (int)round, bytes);
        memcpy(claim.staging, content + done, bytes);
        assert_succeeds(lane_upload(lane, &claim, &error));
        assert_succeeds(
            gpu->operations->copy(gpu, result->address + done, claim.staged, bytes, &error));
        done += bytes;
    }
    leave(gpu, lane);
    assert_holds(gpu, result->address, content, sizeof content);
    segment_destroy(result);
}

static void many_small_claims_stay_within_the_limits(void **state)
{
    struct lane *lane = enter(host);
    const struct lane_needs limits = lane_limits(lane);
    for (int round = 0; round < 1000; round++) {
        claim_of(lane, limits.staging / 10, limits.scratch / 10);
        /* The limit of scratch leaves room for a GPU's mirror of staging. */
        assert_in_range(host->ledger.used, 1, 2 * limits.staging + limits.scratch);
    }
    leave(host, lane);
}

static void one_claim_may_pass_the_limits(void **state)
{
    struct lane *lane = enter(host);
    uint64_t bytes = 4 * lane_limits(lane).scratch;
    claim_of(lane, 1, bytes);
    assert_in_range(host->ledger.used, bytes, bytes + MIB);
    leave(host, lane);
}

static void a_lane_works_on_after_a_claim_past_the_budget(void **state)
{
    struct lane *lane = enter(host);
    assert_false(lane_claim(lane, (struct lane_needs){1, BUDGET}, &(struct claim){0}, &error));
    assert_int_equal(error.code, ERROR_MEMORY);
    assert_non_null(claim_of(lane, 1, 1).scratch);
    leave(host, lane);
}

static void memory_stays_until_the_last_user_goes(void **state)
{
    lanes_add_user(host->lanes);
    struct lane *lane = enter(host);
    claim_of(lane, 1, 1);
    leave(host, lane);
    run_loop();
    assert_int_not_equal(host->ledger.used, 0);
    lanes_remove_user(host->lanes);
    run_loop();
    assert_int_equal(host->ledger.used, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_devices, close_devices)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_host_reads_staging_in_place),
        TEST(claims_are_aligned_and_side_by_side),
        TEST(staging_is_not_reused_before_the_gpu_has_read_it),
        TEST(many_small_claims_stay_within_the_limits),
        TEST(one_claim_may_pass_the_limits),
        TEST(a_lane_works_on_after_a_claim_past_the_budget),
        TEST(memory_stays_until_the_last_user_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
