/* What a framework's binding needs: its own fence, a subset of rows, and copies. */
#include "tests/c_api/daemon_fixture.h"

struct joins {
    size_t count;
    void *stream;
    bool fails;
};

static bool join(void *context, void *stream)
{
    struct joins *joins = context;
    assert_non_null(stream);
    assert_true(!joins->stream || joins->stream == stream);
    joins->stream = stream;
    joins->count++;
    return !joins->fails;
}

static void take_batches(gf_loader *loader, size_t count)
{
    while (count--) {
        gf_batch *batch = next_batch(loader);
        assert_batch_is_right(batch);
        gf_batch_release(batch);
    }
}

static void join_is_called_on_a_gpu_alone(void **state)
{
    struct joins joins = {0};
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 10, .device = device_of(state), .prefetch = 3,
                                     .join = join, .join_context = &joins));
    take_batches(loader, 30);
    assert_int_equal(joins.count > 0, strcmp(*state, "cpu") != 0);
    gf_loader_close(loader);
}

static void a_failed_join_fails_one_call_and_loses_no_batch(void **state)
{
    struct joins joins = {.fails = true};
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 10, .device = device_of(state), .prefetch = 3,
                                     .join = join, .join_context = &joins));
    gf_batch *batch = NULL;
    uint64_t taken = 0;
    for (; taken < 30 && gf_loader_next(loader, &batch) == GF_OK; taken++) {
        gf_batch_release(batch);
    }
    assert_int_equal(joins.count, 1);
    assert_string_equal(gf_error_message(), "the loader's join function failed");

    joins.fails = false;
    batch = next_batch(loader);
    assert_int_equal(batch->position.epoch * ROWS + batch->position.samples, 10 * taken);
    gf_batch_release(batch);
    take_batches(loader, 30);
    gf_loader_close(loader);
}

static void an_epoch_is_the_given_rows(void **state)
{
    const uint64_t rows[] = {99, 4, 4, 0, 17};
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 3, .device = device_of(state), .in_order = true,
                                     .rows = rows, .row_count = 5));
    assert_int_equal(gf_loader_length(loader), 2);
    for (size_t step = 0; step < 4; step++) {
        gf_batch *batch = next_batch(loader);
        assert_int_equal(batch->rows, step % 2 ? 2 : 3);
        assert_memory_equal(batch->indices, rows + step % 2 * 3, batch->rows * sizeof rows[0]);
        assert_batch_is_right(batch);
        gf_batch_release(batch);
    }
    gf_loader_close(loader);
}

static void bad_options_are_refused(void **state)
{
    gf_loader *loader = NULL;
    const gf_loader_options *beyond =
        LOADER_OPTIONS(.batch_size = 1, .device = "cpu", .rows = (const uint64_t[]){ROWS},
                       .row_count = 1);
    assert_refused(gf_loader_create(numbers, beyond, &loader), GF_ERROR_INVALID,
                   "there is no sample 100 among 100");
    const gf_loader_options *both =
        LOADER_OPTIONS(.batch_size = 1, .stream = &loader, .join = join);
    assert_refused(gf_loader_create(numbers, both, &loader), GF_ERROR_INVALID,
                   "give a loader `stream` or `join`, not both");
}

static void a_clone_is_compact_and_writable_and_outlives_the_daemon(void **state)
{
    gf_array *view = NULL;
    gf_array *slice = NULL;
    assert_ok(gf_dataset_view(numbers, "value", device_of(state), &view));
    assert_ok(gf_array_slice(view, 1, 3, 7, &slice));
    const int devices[] = {GF_HOST, gf_array_tensor(view)->device};
    gf_array *clones[2] = {NULL};
    for (size_t index = 0; index < 2; index++) {
        assert_ok(gf_array_clone(slice, devices[index], &clones[index]));
    }
    gf_array_release(slice);
    gf_array_release(view);
    assert_int_equal(end_daemon(SIGTERM), 0);

    for (size_t index = 0; index < 2; index++) {
        const gf_tensor *tensor = gf_array_tensor(clones[index]);
        assert_int_equal(tensor->device, devices[index]);
        assert_int_equal(tensor->strides[0], sizeof values[0]);
        assert_false(tensor->read_only);
        assert_values(clones[index], (int64_t[]){1, 8, 15}, 3);
        gf_array_release(clones[index]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(join_is_called_on_a_gpu_alone),
        TEST_ON("cuda", a_failed_join_fails_one_call_and_loses_no_batch),
        TEST_ON_BOTH(an_epoch_is_the_given_rows),
        TEST(bad_options_are_refused),
        TEST_ON_BOTH(a_clone_is_compact_and_writable_and_outlives_the_daemon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
