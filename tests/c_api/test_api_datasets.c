#include "tests/c_api/daemon_fixture.h"

#include <sys/stat.h>

static void assert_reads(const gf_dataset *dataset, const char *field, uint64_t row,
                         const void *expected, size_t bytes)
{
    gf_batch *batch = NULL;
    assert_ok(gf_dataset_read(dataset, field, &row, 1, &batch));
    assert_int_equal(batch->field_count, 1);
    assert_memory_equal(gf_array_tensor(batch->arrays[0])->data, expected, bytes);
    gf_batch_release(batch);
}

/* An idx file in the current folder, whose bytes count down from 255. */
static void write_file(const char *name, uint8_t rows)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fwrite((const uint8_t[]){0, 0, 8, 1, 0, 0, 0, rows}, 1, 8, file);
    for (int row = 0; row < rows; row++) {
        fputc(255 - row, file);
    }
    assert_int_equal(fclose(file), 0);
}

static void a_published_dataset_opens_by_name_and_describes_itself(void **state)
{
    gf_dataset *opened = NULL;
    assert_ok(gf_dataset_open(client, "numbers", NULL, &opened));
    const gf_dataset_info *info = gf_dataset_describe(opened);
    assert_string_equal(info->name, "numbers");
    assert_int_equal(info->length, ROWS);
    assert_int_equal(info->field_count, 2);
    assert_int_equal(info->signature, gf_dataset_describe(numbers)->signature);
    assert_null(info->warning);

    const gf_field *field = gf_dataset_field(opened, 0);
    assert_string_equal(field->name, "value");
    assert_string_equal(field->dtype, "int32");
    assert_int_equal(field->rank, 1);
    assert_int_equal(field->shape[0], WIDTH);
    assert_null(gf_dataset_field(opened, 2));
    gf_dataset_close(opened);
}

static void a_name_takes_other_content_only_when_told_to(void **state)
{
    const gf_publish_options *options = PUBLISH_OPTIONS(.device = device_of(state));
    gf_dataset *again = NULL;
    assert_ok(gf_dataset_publish(client, "numbers", columns, 2, options, &again));
    gf_dataset_close(again);

    labels[99] = 5;
    assert_refused(gf_dataset_publish(client, "numbers", columns, 2, options, &again),
                   GF_ERROR_EXISTS,
                   "'numbers' is already published with other content; choose another name or pass "
                   "replace=True");
    options = PUBLISH_OPTIONS(.device = options->device, .replace = true);
    assert_ok(gf_dataset_publish(client, "numbers", columns, 2, options, &again));
    assert_reads(again, "label", 99, &(int64_t){5}, sizeof(int64_t));
    assert_reads(numbers, "label", 99, &(int64_t){-99}, sizeof(int64_t));
    gf_dataset_close(again);
}

static void a_tensor_is_published_by_its_strides(void **state)
{
    /* The columns as rows, each from its end to its start. */
    const int64_t strides[] = {sizeof values[0][0], -(int64_t)sizeof values[0]};
    const gf_column turned = {
        "turned", {values[ROWS - 1], GF_HOST, "int32", 2, (int64_t[]){WIDTH, 2}, strides, true}};
    gf_dataset *dataset = NULL;
    assert_ok(gf_dataset_publish(client, NULL, &turned, 1,
                                 PUBLISH_OPTIONS(.device = device_of(state)), &dataset));
    assert_reads(dataset, NULL, 2, (int32_t[]){99002, 98002}, 2 * sizeof(int32_t));
    gf_dataset_close(dataset);
}

/* Each row is its own number. The context is the first row that cannot be made. */
static bool count_rows(void *context, uint64_t first, uint64_t count, void *target)
{
    for (uint64_t index = 0; index < count; index++) {
        ((uint64_t *)target)[index] = first + index;
    }
    return first + count <= *(uint64_t *)context;
}

static void rows_are_made_on_demand_or_nothing_is_published(void **state)
{
    const gf_column column = {"number", {NULL, GF_HOST, "uint64", 1, .shape = (int64_t[]){500000}}};
    uint64_t limit = 400000;
    const gf_column_details details = {.make_rows = count_rows, .context = &limit};
    const gf_publish_options *options =
        PUBLISH_OPTIONS(.device = device_of(state), .details = &details);
    gf_dataset *dataset = NULL;
    assert_refused(gf_dataset_publish(client, "made", &column, 1, options, &dataset),
                   GF_ERROR_INTERRUPTED, "the rows of field 'number' were not made");
    assert_int_equal(gf_dataset_open(client, "made", NULL, &dataset), GF_ERROR_NOT_FOUND);

    limit = UINT64_MAX;
    assert_ok(gf_dataset_publish(client, NULL, &column, 1, options, &dataset));
    for (uint64_t row = 0; row < 500000; row += 12345) {
        assert_reads(dataset, NULL, row, &row, sizeof row);
    }
    gf_dataset_close(dataset);
}

static void columns_of_different_lengths_are_refused(void **state)
{
    gf_column uneven[] = {columns[0], columns[1]};
    uneven[1].tensor.shape = (int64_t[]){7};
    assert_refused(gf_dataset_publish(client, "uneven", uneven, 2, NULL, &(gf_dataset *){NULL}),
                   GF_ERROR_DATA, "field 'label' has 7 samples, but field 'value' has 100");
}

static void a_path_is_taken_from_the_callers_folder(void **state)
{
    const gf_selection renamed = {"byte", "data"};
    const gf_open_options options = {GF_OPTIONS(gf_open_options), .fields = &renamed,
                                     .field_count = 1};
    gf_dataset *dataset = NULL;
    assert_true(mkdir("inner", 0700) == 0 && chdir("inner") == 0);
    write_file("../bytes-idx1-ubyte", 10);
    gf_status status = gf_dataset_open(client, "../bytes-idx1-ubyte", &options, &dataset);
    assert_true(chdir("..") == 0 && rmdir("inner") == 0);
    assert_ok(status);
    assert_reads(dataset, "byte", 9, &(uint8_t){246}, 1);
    gf_dataset_close(dataset);
}

static void a_name_with_a_folder_is_always_a_path(void **state)
{
    assert_int_equal(gf_dataset_open(client, "./numbers", NULL, &(gf_dataset *){NULL}),
                     GF_ERROR_NOT_FOUND);
}

static void a_join_outlives_its_members(void **state)
{
    gf_dataset *file = NULL;
    gf_dataset *joined = NULL;
    write_file("bytes-idx1-ubyte", ROWS);
    assert_ok(gf_dataset_open(client, "bytes-idx1-ubyte", NULL, &file));
    const gf_member members[] = {{"x", numbers, "value"}, {"y", file, "data"}};
    assert_ok(gf_dataset_join(client, members, 2, &joined));
    gf_dataset_close(file);
    assert_reads(joined, "x", 42, values[42], sizeof values[42]);
    assert_reads(joined, "y", 42, &(uint8_t){213}, 1);
    gf_dataset_close(joined);
}

static void a_reference_leads_to_a_dataset_that_has_no_name(void **state)
{
    gf_dataset *nameless = NULL;
    gf_dataset *followed = NULL;
    assert_ok(gf_dataset_publish(client, NULL, columns + 1, 1, PUBLISH_OPTIONS(.device = "cpu"),
                                 &nameless));
    void *bytes = NULL;
    size_t size = 0;
    assert_ok(gf_dataset_reference(nameless, &bytes, &size));
    assert_ok(gf_dataset_follow(client, bytes, size, &followed));
    gf_dataset_close(nameless);
    assert_reads(followed, "label", 3, &labels[3], sizeof labels[3]);
    assert_refused(gf_dataset_follow(client, bytes, size - 1, &followed), GF_ERROR_INVALID,
                   "that is not a reference to a dataset");
    gf_dataset_close(followed);
    free(bytes);
}

static void chosen_rows_are_read_in_the_order_given(void **state)
{
    gf_batch *batch = NULL;
    assert_ok(gf_dataset_read(numbers, NULL, (uint64_t[]){99, 0, 99}, 3, &batch));
    assert_int_equal(batch->field_count, 2);
    assert_values(batch->arrays[0], (int64_t[]){99, 0, 99}, 3);
    gf_batch_release(batch);
    assert_refused(gf_dataset_read(numbers, NULL, (uint64_t[]){100}, 1, &batch), GF_ERROR_INVALID,
                   "there is no sample 100 among 100");
}

static void a_view_is_the_whole_field_and_read_only(void **state)
{
    int32_t found[ROWS][WIDTH];
    int device = 0;
    gf_array *view = NULL;
    assert_ok(gf_dataset_view(numbers, "value", device_of(state), &view));
    assert_ok(gf_device_find(*state, &device));
    assert_int_equal(gf_array_tensor(view)->device, device);
    assert_true(gf_array_tensor(view)->read_only);
    assert_ok(gf_array_copy(view, found));
    assert_memory_equal(found, values, sizeof values);
    gf_array_release(view);
}

static void a_slice_keeps_its_whole_alive(void **state)
{
    gf_array *view = NULL;
    gf_array *slice = NULL;
    assert_ok(gf_dataset_view(numbers, "value", device_of(state), &view));
    assert_refused(gf_array_slice(view, 10, 3, 45, &slice), GF_ERROR_INVALID,
                   "the slice is not within the array's 100 rows");
    assert_ok(gf_array_slice(view, 9, 3, 45, &slice));
    gf_array_release(view);
    assert_ok(gf_collect());
    assert_values(slice, (int64_t[]){9, 54, 99}, 3);
    gf_array_release(slice);
}

static void an_array_on_a_gpu_is_published_from_there(void **state)
{
    gf_array *view = NULL;
    gf_dataset *copy = NULL;
    int device = GF_HOST;
    assert_ok(gf_dataset_view(numbers, "value", device_of(state), &view));
    const gf_column mixed[] = {{"value", *gf_array_tensor(view)}, columns[1]};
    assert_ok(gf_device_of(mixed[0].tensor.data, &device));
    assert_int_equal(device, mixed[0].tensor.device);

    assert_ok(gf_dataset_publish(client, "copy", mixed, 2, NULL, &copy));
    assert_reads(copy, "value", 57, values[57], sizeof values[57]);
    assert_int_equal(gf_dataset_describe(copy)->signature, gf_dataset_describe(numbers)->signature);
    gf_dataset_close(copy);
    gf_array_release(view);
}

static void an_array_on_one_gpu_is_published_to_another(void **state)
{
    const gf_publish_options *options = PUBLISH_OPTIONS(.device = device_of(state));
    gf_array *view = NULL;
    gf_dataset *copy = NULL;
    assert_ok(gf_dataset_view(numbers, "value", "cuda:0", &view));
    const gf_column column = {"value", *gf_array_tensor(view)};
    assert_ok(gf_dataset_publish(client, "copy", &column, 1, options, &copy));
    assert_reads(copy, "value", 57, values[57], sizeof values[57]);
    gf_dataset_close(copy);
    gf_array_release(view);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_published_dataset_opens_by_name_and_describes_itself),
        TEST_ON_BOTH(a_name_takes_other_content_only_when_told_to),
        TEST_ON_BOTH(a_tensor_is_published_by_its_strides),
        TEST_ON_BOTH(rows_are_made_on_demand_or_nothing_is_published),
        TEST(columns_of_different_lengths_are_refused),
        TEST(a_path_is_taken_from_the_callers_folder),
        TEST(a_name_with_a_folder_is_always_a_path),
        TEST(a_join_outlives_its_members),
        TEST(a_reference_leads_to_a_dataset_that_has_no_name),
        TEST(chosen_rows_are_read_in_the_order_given),
        TEST_ON_BOTH(a_view_is_the_whole_field_and_read_only),
        TEST_ON_BOTH(a_slice_keeps_its_whole_alive),
        TEST_ON("cuda", an_array_on_a_gpu_is_published_from_there),
        TEST_ON("cuda:1", an_array_on_one_gpu_is_published_to_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
