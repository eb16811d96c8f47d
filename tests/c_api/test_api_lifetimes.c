#include "tests/c_api/daemon_fixture.h"

/* For the layouts alone. The Python tests hold them to NumPy's and PyTorch's. */
#include "client/dlpack.h"

#include <pthread.h>

enum {
    BATCH_SIZE = 10
};

static gf_loader *create_small_loader(const char *device)
{
    return create_loader(LOADER_OPTIONS(.batch_size = BATCH_SIZE, .prefetch = 2, .device = device));
}

/* Enough to go through every slot several times. */
static void take_many(gf_loader *loader)
{
    for (int step = 0; step < 30; step++) {
        gf_batch_release(next_batch(loader));
    }
}

static void ending_nothing_is_allowed(void **state)
{
    gf_client_close(NULL);
    gf_dataset_close(NULL);
    gf_loader_close(NULL);
    gf_batch_release(NULL);
    gf_array_release(NULL);
    assert_int_equal(gf_collect(), GF_OK);
}

struct family {
    gf_client *client;
    gf_dataset *dataset;
    gf_loader *loader;
    gf_batch *batch;
    gf_array *array;
    int64_t rows[BATCH_SIZE];
};

enum {
    FAMILY_SIZE = 5,
    FAMILY_ORDERS = 5 * 4 * 3 * 2,
};

/* The dataset has no name, so that only its family keeps it. */
static struct family create_family(const char *device)
{
    struct family family = {0};
    const gf_client_options options = {GF_OPTIONS(gf_client_options), .socket = socket_path,
                                       .reconnect_seconds = 0.05};
    assert_ok(gf_client_connect(&options, &family.client));
    assert_ok(gf_dataset_publish(family.client, NULL, columns, 1, PUBLISH_OPTIONS(.device = "cpu"),
                                 &family.dataset));
    assert_ok(gf_loader_create(
        family.dataset, LOADER_OPTIONS(.batch_size = BATCH_SIZE, .prefetch = 1, .device = device),
        &family.loader));
    family.batch = next_batch(family.loader);
    family.array = gf_array_retain(family.batch->arrays[0]);
    memcpy(family.rows, family.batch->indices, sizeof family.rows);
    return family;
}

/* Ends the member that is `choice` places along among those that are left. */
static void end_one(struct family *family, int choice)
{
    if (family->client && !choice--) {
        gf_client_close(family->client);
        family->client = NULL;
    } else if (family->dataset && !choice--) {
        gf_dataset_close(family->dataset);
        family->dataset = NULL;
    } else if (family->loader && !choice--) {
        gf_loader_close(family->loader);
        family->loader = NULL;
    } else if (family->batch && !choice--) {
        gf_batch_release(family->batch);
        family->batch = NULL;
    } else {
        gf_array_release(family->array);
        family->array = NULL;
    }
}

static void assert_the_rest_work(const struct family *family)
{
    gf_batch *batch = NULL;
    assert_ok(gf_collect());
    if (family->dataset) {
        assert_ok(gf_dataset_read(family->dataset, NULL, &(uint64_t){1}, 1, &batch));
        gf_batch_release(batch);
    }
    if (family->loader) {
        batch = next_batch(family->loader);
        assert_batch_is_right(batch);
        gf_batch_release(batch);
    }
    if (family->batch) {
        assert_string_equal(family->batch->names[0], "value");
        assert_batch_is_right(family->batch);
    }
    if (family->array) {
        assert_values(family->array, family->rows, BATCH_SIZE);
    }
}

static void objects_may_be_ended_in_any_order(void **state)
{
    const char *device = device_of(state);
    for (int order = 0; order < FAMILY_ORDERS; order++) {
        struct family family = create_family(device);
        for (int left = FAMILY_SIZE, choices = order; left; choices /= left--) {
            end_one(&family, choices % left);
            assert_the_rest_work(&family);
        }
    }
}

static void a_batch_and_a_view_outlive_a_daemon_that_is_killed(void **state)
{
    gf_loader *loader = create_small_loader(device_of(state));
    gf_batch *held = next_batch(loader);
    gf_array *view = NULL;
    int32_t found[ROWS][WIDTH];
    assert_ok(gf_dataset_view(numbers, "value", *state, &view));
    end_daemon(SIGKILL);

    gf_status status = GF_OK;
    for (gf_batch *batch = NULL; (status = gf_loader_next(loader, &batch)) == GF_OK;) {
        gf_batch_release(batch);
    }
    assert_int_equal(status, GF_ERROR_CONNECTION);
    gf_loader_close(loader);
    assert_batch_is_right(held);
    assert_ok(gf_array_copy(view, found));
    assert_memory_equal(found, values, sizeof values);
    gf_batch_release(held);
    gf_array_release(view);
}

static void a_dlpack_tensor_describes_its_array_and_keeps_it_unchanged(void **state)
{
    gf_loader *loader = create_loader(
        LOADER_OPTIONS(.batch_size = 2, .in_order = true, .prefetch = 2, .device = "cpu"));
    gf_batch *batch = next_batch(loader);
    struct DLManagedTensorVersioned *managed = NULL;
    assert_ok(gf_array_to_dlpack(batch->arrays[0], &managed));
    gf_batch_release(batch);
    take_many(loader);
    gf_loader_close(loader);

    const struct dlpack_tensor *tensor = &managed->tensor;
    assert_int_equal(managed->major, 1);
    assert_int_equal(managed->flags, 0);
    assert_int_equal(tensor->device_type, DLPACK_CPU);
    assert_int_equal(tensor->type_bits, 32);
    assert_int_equal(tensor->rank, 2);
    assert_memory_equal(tensor->shape, ((int64_t[]){2, WIDTH}), 2 * sizeof(int64_t));
    assert_memory_equal(tensor->strides, ((int64_t[]){WIDTH, 1}), 2 * sizeof(int64_t));
    assert_memory_equal(tensor->data, values, 2 * sizeof values[0]);
    managed->deleter(managed);
}

struct exports {
    struct DLManagedTensorVersioned *versioned;
    struct DLManagedTensor *legacy;
};

static void *delete_exports(void *argument)
{
    const struct exports *exports = argument;
    exports->versioned->deleter(exports->versioned);
    exports->legacy->deleter(exports->legacy);
    return NULL;
}

static void deleters_on_another_thread_give_the_slots_back(void **state)
{
    gf_loader *loader = create_small_loader(device_of(state));
    const void *addresses[200];
    size_t distinct = 0;
    gf_batch *batch = next_batch(loader);
    for (int step = 0; step < 200; step++) {
        pthread_t thread;
        struct exports exports;
        assert_ok(gf_array_to_dlpack(batch->arrays[0], &exports.versioned));
        assert_ok(gf_array_to_legacy_dlpack(batch->arrays[1], &exports.legacy));
        gf_batch_release(batch);

        size_t place = 0;
        addresses[distinct] = exports.versioned->tensor.data;
        while (addresses[place] != addresses[distinct]) {
            place++;
        }
        distinct += place == distinct;

        assert_int_equal(pthread_create(&thread, NULL, delete_exports, &exports), 0);
        batch = next_batch(loader);
        pthread_join(thread, NULL);
        assert_batch_is_right(batch);
    }
    assert_in_range(distinct, 1, 20);
    gf_batch_release(batch);
    gf_loader_close(loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ending_nothing_is_allowed),
        TEST_ON_BOTH(objects_may_be_ended_in_any_order),
        TEST_ON_BOTH(a_batch_and_a_view_outlive_a_daemon_that_is_killed),
        TEST(a_dlpack_tensor_describes_its_array_and_keeps_it_unchanged),
        TEST_ON_BOTH(deleters_on_another_thread_give_the_slots_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
