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
    const gf_transform chain[] = {{"label", "ToDtype", &to_float, 1, NULL},
                                  {"label", "Normalize", moments, 2, NULL}};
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

static void a_mask_has_its_leaders_geometry_and_keeps_its_values(void **state)
{
    const char *device = device_of(state);
    const gf_column pair[] = {{"signal", columns[0].tensor}, {"mask", columns[0].tensor}};
    gf_dataset *dataset = NULL;
    assert_ok(
        gf_dataset_publish(client, "pair", pair, 2, PUBLISH_OPTIONS(.device = "cpu"), &dataset));
    const gf_argument size = {"size", (double[]){1}, 1, NULL};
    const gf_argument to_float = {"dtype", .text = "float32"};
    const gf_transform chain[] = {{"signal", "RandomCrop", &size, 1, NULL},
                                  {"signal", "ToDtype", &to_float, 1, NULL},
                                  {"mask", "RandomCrop", &size, 1, "signal"},
                                  {"mask", "ToDtype", &to_float, 1, "signal"}};
    gf_loader *loader = NULL;
    assert_ok(
        gf_loader_create(dataset,
                         LOADER_OPTIONS(.batch_size = ROWS, .in_order = true, .device = device,
                                        .transforms = chain, .transform_count = 4),
                         &loader));
    float signal[ROWS];
    int32_t mask[ROWS];
    gf_batch *batch = next_batch(loader);
    assert_string_equal(gf_array_tensor(batch->arrays[1])->dtype, "int32");
    assert_ok(gf_array_copy(batch->arrays[0], signal));
    assert_ok(gf_array_copy(batch->arrays[1], mask));
    unsigned places = 0;
    for (size_t row = 0; row < ROWS; row++) {
        assert_in_range(mask[row], values[row][0], values[row][WIDTH - 1]);
        assert_true(signal[row] == (float)mask[row]);
        places |= 1U << (mask[row] - values[row][0]);
    }
    assert_int_equal(places, (1U << WIDTH) - 1);
    gf_batch_release(batch);
    gf_loader_close(loader);
    gf_dataset_close(dataset);
}

static void a_mix_blends_inputs_and_labels_by_one_weight(void **state)
{
    const gf_argument to_float = {"dtype", .text = "float32"};
    const gf_transform chain[] = {{"value", "ToDtype", &to_float, 1, NULL},
                                  {"label", "ToDtype", &to_float, 1, NULL}};
    const gf_argument alpha = {"alpha", (double[]){100}, 1, NULL};
    const gf_transform mix = {.name = "MixUp", .arguments = &alpha, .argument_count = 1};
    gf_loader *loader = create_loader(
        LOADER_OPTIONS(.batch_size = 2, .in_order = true, .device = device_of(state),
                       .transforms = chain, .transform_count = 2, .mix = &mix, .mix_count = 1));
    float inputs[2][WIDTH];
    float targets[2];
    gf_batch *batch = next_batch(loader);
    assert_ok(gf_array_copy(batch->arrays[0], inputs));
    assert_ok(gf_array_copy(batch->arrays[1], targets));
    assert_float_equal(targets[0], -0.5F, 0.2F);
    assert_float_equal(targets[0] + targets[1], -1, 1e-6F);
    for (size_t row = 0; row < 2; row++) {
        assert_float_equal(inputs[row][2], 2 - 1000 * targets[row], 1e-3F);
    }
    gf_batch_release(batch);
    gf_loader_close(loader);

    const gf_loader_options *unlabelled =
        LOADER_OPTIONS(.batch_size = 2, .device = "cpu", .mix = &mix, .mix_count = 1);
    assert_refused(gf_loader_create(numbers, unlabelled, &loader), GF_ERROR_INVALID,
                   "field 'label': MixUp: num_classes must be given");
}

static void a_loader_needs_a_batch_size(void **state)
{
    assert_int_equal(gf_loader_create(numbers, NULL, &(gf_loader *){NULL}), GF_ERROR_INVALID);
    assert_non_null(strstr(gf_error_message(), "batch_size must be from 1 to "));
}

static void assert_serves_in_one_batch(gf_loader *loader, const int64_t *indices, size_t count)
{
    gf_batch *batch = next_batch(loader);
    assert_int_equal(gf_loader_length(loader), 1);
    assert_int_equal(batch->rows, count);
    assert_memory_equal(batch->indices, indices, count * sizeof *indices);
    assert_batch_is_right(batch);
    gf_batch_release(batch);
    gf_loader_close(loader);
}

static void a_loader_serves_a_list_of_rows_that_it_has_copied(void **state)
{
    uint64_t rows[] = {99, 4, 4, 0};
    gf_loader *loader =
        create_loader(LOADER_OPTIONS(.batch_size = 8, .in_order = true, .device = device_of(state),
                                     .rows = rows, .row_count = 4));
    memset(rows, 0, sizeof rows);
    assert_serves_in_one_batch(loader, (int64_t[]){99, 4, 4, 0}, 4);
}

static void a_range_of_rows_rises_by_one_unless_it_has_a_step(void **state)
{
    gf_loader_options *options = LOADER_OPTIONS(.batch_size = 8, .in_order = true, .device = "cpu",
                                                .first_row = 96, .row_count = 3);
    assert_serves_in_one_batch(create_loader(options), (int64_t[]){96, 97, 98}, 3);
    options->row_step = -48;
    assert_serves_in_one_batch(create_loader(options), (int64_t[]){96, 48, 0}, 3);
}

static void weights_are_for_the_rows_served(void **state)
{
    gf_loader *loader = create_loader(LOADER_OPTIONS(.batch_size = 8, .device = device_of(state),
                                                     .rows = (uint64_t[]){70, 30, 50},
                                                     .row_count = 3, .weights = (double[]){0, 2, 0},
                                                     .weight_count = 3, .num_samples = 5));
    assert_serves_in_one_batch(loader, (int64_t[]){30, 30, 30, 30, 30}, 5);
}

#define assert_loader_refused(message, ...)                                                        \
    assert_refused(gf_loader_create(numbers,                                                       \
                                    LOADER_OPTIONS(.batch_size = 4, .device = "cpu", __VA_ARGS__), \
                                    &(gf_loader *){NULL}),                                         \
                   GF_ERROR_INVALID, message)

static void rows_outside_the_dataset_are_refused(void **state)
{
    assert_loader_refused("there is no sample 100 among 100", .rows = (uint64_t[]){3, 100},
                          .row_count = 2);
    assert_loader_refused("2 samples from 99 on, 1 apart, are not all among 100", .first_row = 99,
                          .row_count = 2);
    assert_loader_refused("3 samples from 3 on, -2 apart, are not all among 100", .first_row = 3,
                          .row_count = 3, .row_step = -2);
    /* Two such steps wrap around to the first row. */
    assert_loader_refused("3 samples from 0 on, -9223372036854775808 apart, are not all among 100",
                          .row_count = 3, .row_step = INT64_MIN);
}

static void an_empty_choice_of_rows_is_not_taken_for_all(void **state)
{
    const gf_loader_options *choices[] = {
        LOADER_OPTIONS(.batch_size = 4, .device = "cpu", .rows = (uint64_t[]){7}),
        LOADER_OPTIONS(.batch_size = 4, .device = "cpu", .first_row = 90),
    };
    for (size_t index = 0; index < 2; index++) {
        gf_loader *loader = NULL;
        gf_status status = gf_loader_create(numbers, choices[index], &loader);
        gf_loader_close(loader);
        assert_int_equal(status, GF_ERROR_INVALID);
    }
}

static void weights_of_another_count_are_refused(void **state)
{
    assert_loader_refused("there are 2 weights for 100 samples", .weights = (double[]){1, 1},
                          .weight_count = 2);
}

static void a_rank_beyond_the_world_is_refused(void **state)
{
    assert_loader_refused("there is no rank 2 in a world of 2 (at most 1048576)", .rank = 2,
                          .world = 2);
}

static void write_file(const char *path, const void *content, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(content, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

static void a_batch_counts_its_stand_ins_and_gives_a_reason(void **state)
{
    /* An idx file of two rows, each a chunk of the cache by itself. */
    static uint8_t content[12 + (512 << 10)] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 4, 0, 0, 77};
    write_file("rows.idx", content, sizeof content);
    gf_dataset *dataset = NULL;
    char *report = NULL;
    assert_ok(gf_dataset_open(client, "./rows.idx", NULL, &dataset));
    assert_ok(gf_dataset_load(dataset, (uint64_t[]){0}, 1, "cpu", &report));
    free(report);
    assert_int_equal(truncate("rows.idx", 100), 0);

    gf_loader *loader = NULL;
    assert_ok(gf_loader_create(
        dataset,
        LOADER_OPTIONS(.batch_size = 1, .in_order = true, .device = "cpu", .skip_bad = true),
        &loader));
    gf_batch *good = next_batch(loader);
    assert_int_equal(good->skipped, 0);
    assert_null(good->skip_reason);
    gf_batch *replaced = next_batch(loader);
    assert_int_equal(gf_loader_statistics(loader)->skipped, 1);
    gf_loader_close(loader);
    assert_int_equal(replaced->skipped, 1);
    assert_int_equal(replaced->indices[0], -1);
    assert_non_null(strstr(replaced->skip_reason, "rows.idx"));
    assert_int_equal(*(const uint8_t *)gf_array_tensor(replaced->arrays[0])->data, 77);
    gf_batch_release(good);
    gf_batch_release(replaced);
    gf_dataset_close(dataset);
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
        TEST_ON_BOTH(a_mask_has_its_leaders_geometry_and_keeps_its_values),
        TEST_ON_BOTH(a_mix_blends_inputs_and_labels_by_one_weight),
        TEST(a_loader_needs_a_batch_size),
        TEST_ON_BOTH(a_loader_serves_a_list_of_rows_that_it_has_copied),
        TEST(a_range_of_rows_rises_by_one_unless_it_has_a_step),
        TEST_ON_BOTH(weights_are_for_the_rows_served),
        TEST(rows_outside_the_dataset_are_refused),
        TEST(an_empty_choice_of_rows_is_not_taken_for_all),
        TEST(weights_of_another_count_are_refused),
        TEST(a_rank_beyond_the_world_is_refused),
        TEST(a_batch_counts_its_stand_ins_and_gives_a_reason),
        TEST_ON("cuda", no_slot_is_reused_until_the_gpu_is_done_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
