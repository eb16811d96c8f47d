#include "tests/c_api/daemon_fixture.h"

static void assert_at(gf_position position, uint64_t epoch, uint64_t samples)
{
    assert_int_equal(position.epoch, epoch);
    assert_int_equal(position.samples, samples);
}

static void assert_next_is(gf_loader *loader, const gf_batch *expected)
{
    gf_batch *batch = next_batch(loader);
    assert_at(batch->position, expected->position.epoch, expected->position.samples);
    assert_memory_equal(batch->indices, expected->indices, expected->rows * sizeof(int64_t));
    assert_batch_is_right(batch);
    gf_batch_release(batch);
}

static void each_epoch_has_every_sample_once(void **state)
{
    gf_loader *loader = create_loader(LOADER_OPTIONS(.batch_size = 30, .device = device_of(state)));
    uint64_t seen[ROWS] = {0};
    assert_int_equal(gf_loader_length(loader), 4);
    for (uint64_t step = 0; step < 3 * 4; step++) {
        assert_at(gf_loader_tell(loader), step / 4, step % 4 * 30);
        gf_batch *batch = next_batch(loader);
        assert_int_equal(batch->rows, step % 4 == 3 ? 10 : 30);
        assert_batch_is_right(batch);
        for (size_t row = 0; row < batch->rows; row++) {
            assert_int_equal(seen[batch->indices[row]]++, step / 4);
        }
        gf_batch_release(batch);
    }
    assert_int_equal(gf_loader_statistics(loader)->batches, 3 * 4);
    gf_loader_close(loader);
}

static void seeking_gives_the_same_batch_again_in_any_loader(void **state)
{
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 30, .seed = 7, .device = device_of(state)));
    for (int step = 0; step < 5; step++) {
        gf_batch_release(next_batch(loader));
    }
    const gf_position position = gf_loader_tell(loader);
    gf_batch *original = next_batch(loader);
    assert_ok(gf_loader_seek(loader, position));
    assert_next_is(loader, original);
    gf_loader_close(loader);

    loader = create_loader(LOADER_OPTIONS(.batch_size = 30, .seed = 7, .device = "cpu"));
    assert_ok(gf_loader_seek(loader, position));
    assert_next_is(loader, original);
    gf_batch_release(original);
    gf_loader_close(loader);
}

static void a_rank_pads_its_share_of_the_last_batch(void **state)
{
    gf_loader *loader = create_loader(
        LOADER_OPTIONS(.batch_size = 3, .in_order = true, .rank = 1, .world = 2, .device = "cpu"));
    assert_ok(gf_loader_seek(loader, (gf_position){0, 96}));
    gf_batch *batch = next_batch(loader);
    assert_memory_equal(batch->indices, ((int64_t[]){99, -1, -1}), 3 * sizeof(int64_t));
    assert_values(batch->arrays[0], (int64_t[]){99, 0, 1}, 3);
    gf_batch_release(batch);
    gf_loader_close(loader);
}

static void transforms_run_on_the_chosen_field_in_the_order_given(void **state)
{
    const gf_argument to_float = {"dtype", .text = "float32"};
    const gf_argument moments[] = {{"mean", (double[]){1}, 1, NULL},
                                   {"std", (double[]){2}, 1, NULL}};
    const gf_transform chain[] = {{"label", "ToDtype", &to_float, 1},
                                  {"label", "Normalize", moments, 2}};
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 3, .in_order = true, .device = device_of(state),
                                     .fields = (const char *[]){"label"}, .field_count = 1,
                                     .transforms = chain, .transform_count = 2));
    assert_string_equal(gf_loader_field(loader, 0), "label");
    assert_null(gf_loader_field(loader, 1));

    float found[3];
    gf_batch *batch = next_batch(loader);
    assert_ok(gf_array_copy(batch->arrays[0], found));
    assert_true(found[0] == -0.5F && found[1] == -1 && found[2] == -1.5F);
    gf_batch_release(batch);
    gf_loader_close(loader);
}

static void a_loader_needs_a_batch_size(void **state)
{
    assert_int_equal(gf_loader_create(numbers, NULL, &(gf_loader *){NULL}), GF_ERROR_INVALID);
    assert_non_null(strstr(gf_error_message(), "batch_size must be from 1 to "));
}

/* The simulated GPU has work for as long as the file "busy" exists. */
static void no_slot_is_reused_until_the_gpu_is_done_with_it(void **state)
{
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 10, .prefetch = 4, .device = device_of(state)));
    if (!getenv("GPUFEED_SIMULATED_GPUS")) {
        gf_loader_close(loader);
        skip();
    }
    assert_true(setenv("GPUFEED_SIMULATED_BUSY", "busy", 1) == 0 && symlink(".", "busy") == 0);

    const void *addresses[50];
    size_t count = 0;
    for (gf_batch *batch = NULL; gf_loader_next(loader, &batch) == GF_OK; count++) {
        assert_in_range(count, 0, 49);
        addresses[count] = gf_array_tensor(batch->arrays[0])->data;
        for (size_t earlier = 0; earlier < count; earlier++) {
            assert_ptr_not_equal(addresses[earlier], addresses[count]);
        }
        gf_batch_release(batch);
        is_impatient = count + 1 >= gf_loader_statistics(loader)->window_size;
    }
    is_impatient = false;
    assert_int_equal(unlink("busy"), 0);
    assert_string_equal(gf_error_message(), "the wait for the daemon was interrupted");

    gf_batch *batch = next_batch(loader);
    assert_int_equal(batch->position.epoch * ROWS + batch->position.samples, 10 * count);
    gf_batch_release(batch);
    gf_loader_close(loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(each_epoch_has_every_sample_once),
        TEST_ON_BOTH(seeking_gives_the_same_batch_again_in_any_loader),
        TEST(a_rank_pads_its_share_of_the_last_batch),
        TEST_ON_BOTH(transforms_run_on_the_chosen_field_in_the_order_given),
        TEST(a_loader_needs_a_batch_size),
        TEST_ON("cuda", no_slot_is_reused_until_the_gpu_is_done_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
