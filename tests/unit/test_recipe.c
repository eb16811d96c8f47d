#include "daemon/feed/transforms/transform.h"

#include "tests/unit/testing.h"

static const struct shape photograph = {DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, 3}};
static const struct shape thumbnail = {DTYPE_UINT8, 3, {32, 32, 3}};

static struct recipe recipe;
static struct chain chain;

static int tear_down(void **state)
{
    recipe_finalize(&recipe);
    return 0;
}

static void begin(struct shape stored)
{
    recipe_initialize(&recipe, "image", &stored);
    chain = (struct chain){.recipe = &recipe};
}

/* An argument's name and its one number or word. */
struct setting {
    char *name;
    double number;
    char *text;
};

#define NONE ((struct setting){0})

static bool add(char *name, struct setting first, struct setting second)
{
    struct setting settings[] = {first, second};
    Gpufeed__Argument arguments[2];
    Gpufeed__Transform transform = GPUFEED__TRANSFORM__INIT;
    transform.name = name;
    transform.arguments = (Gpufeed__Argument *[]){&arguments[0], &arguments[1]};
    for (size_t index = 0; index < COUNT_OF(settings) && settings[index].name; index++) {
        gpufeed__argument__init(&arguments[index]);
        arguments[index].name = settings[index].name;
        arguments[index].text = settings[index].text ? settings[index].text : "";
        arguments[index].n_numbers = !settings[index].text;
        arguments[index].numbers = &settings[index].number;
        transform.n_arguments++;
    }
    return chain_add(&chain, &transform, NULL, &error);
}

static bool sized(char *name, double size)
{
    return add(name, (struct setting){"size", size, NULL}, NONE);
}

static bool flip(void)
{
    return add("RandomHorizontalFlip", NONE, NONE);
}

static bool channels_first(void)
{
    return add("ChannelsFirst", NONE, NONE);
}

static bool scale_to(char *dtype)
{
    return add("ToDtype", (struct setting){"dtype", 0, dtype}, (struct setting){"scale", 1, NULL});
}

static bool normalize(void)
{
    return add("Normalize", (struct setting){"mean", 0.5, NULL},
               (struct setting){"std", 0.25, NULL});
}

static void assert_compiles_to(size_t passes, const char *shape)
{
    assert_succeeds(recipe_finish(&recipe, &error));
    const struct shape output = recipe_output(&recipe);
    assert_int_equal(recipe.pass_count, passes);
    assert_string_equal(shape_text(&output).text, shape);
}

static void rows_with_no_transform_take_no_pass(void **state)
{
    begin(thumbnail);
    assert_succeeds(scale_to("uint8"));
    assert_compiles_to(0, "(32, 32, 3)");
}

static void a_new_axis_of_channels_takes_no_pass(void **state)
{
    begin((struct shape){DTYPE_UINT8, 2, {28, 28}});
    assert_succeeds(channels_first());
    assert_compiles_to(0, "(1, 28, 28)");
}

static void a_picture_always_takes_a_pass(void **state)
{
    begin(photograph);
    assert_compiles_to(1, "(None, None, 3)");
    assert_true(recipe_varies(&recipe));
}

static void the_usual_training_chain_takes_one_pass(void **state)
{
    begin(photograph);
    assert_succeeds(sized("RandomResizedCrop", 224) && flip() && scale_to("float32") &&
                    normalize() && scale_to("bfloat16") && channels_first());
    assert_compiles_to(1, "(3, 224, 224)");
    assert_false(recipe_varies(&recipe));
    assert_int_equal(recipe.passes[0].render.target_type, DTYPE_BFLOAT16);
}

static void the_usual_evaluation_chain_takes_one_pass(void **state)
{
    begin(photograph);
    assert_succeeds(channels_first() && sized("Resize", 256) && sized("CenterCrop", 224) &&
                    scale_to("float16") && normalize());
    assert_compiles_to(1, "(3, 224, 224)");
}

static void a_chain_with_no_resize_does_not_resample(void **state)
{
    begin(thumbnail);
    assert_succeeds(sized("CenterCrop", 28) && scale_to("float32") && normalize() && flip());
    assert_compiles_to(1, "(28, 28, 3)");
    assert_int_equal(recipe.passes[0].kind, PASS_REMAP);
}

static void the_full_training_chain_takes_two_passes_and_erases_in_place(void **state)
{
    begin(photograph);
    assert_succeeds(sized("RandomResizedCrop", 224) && flip() &&
                    add("TrivialAugmentWide", NONE, NONE) && scale_to("float32") && normalize() &&
                    add("RandomErasing", NONE, NONE) && scale_to("bfloat16") && channels_first());
    assert_compiles_to(3, "(3, 224, 224)");
    assert_int_equal(recipe.writer, 1);
    assert_int_equal(recipe.passes[1].render.target_type, DTYPE_BFLOAT16);
    assert_int_equal(recipe.passes[2].kind, PASS_ERASE);
}

static void a_padded_crop_and_a_flip_take_one_pass(void **state)
{
    begin(thumbnail);
    assert_succeeds(add("RandomCrop", (struct setting){"size", 32, NULL},
                        (struct setting){"padding", 4, NULL}) &&
                    flip() && scale_to("float32") && normalize() && channels_first());
    assert_compiles_to(1, "(3, 32, 32)");
    assert_false(recipe_varies(&recipe));
}

static void changes_of_colour_share_a_pass(void **state)
{
    begin(thumbnail);
    assert_succeeds(add("ColorJitter", (struct setting){"contrast", 0.4, NULL},
                        (struct setting){"hue", 0.1, NULL}) &&
                    add("RandomGrayscale", NONE, NONE) && scale_to("float32") && normalize());
    assert_compiles_to(1, "(32, 32, 3)");
}

static void a_patch_of_a_volume_is_cut_clipped_and_scaled_in_one_pass(void **state)
{
    begin((struct shape){DTYPE_INT16, 4, {SIZE_VARIES, SIZE_VARIES, SIZE_VARIES, 2}});
    assert_succeeds(sized("RandomCrop", 96) && add("RandomFlip", NONE, NONE) &&
                    add("Clip", (struct setting){"min", -1000, NULL}, NONE) &&
                    scale_to("float32") && normalize() && channels_first());
    assert_compiles_to(1, "(2, 96, 96, 96)");
}

static void each_resize_takes_a_pass(void **state)
{
    begin(photograph);
    assert_succeeds(sized("Resize", 256) && sized("RandomResizedCrop", 224));
    assert_compiles_to(2, "(224, 224, 3)");
}

static void a_resize_of_floats_is_not_done_on_the_integers_before_them(void **state)
{
    begin(thumbnail);
    assert_succeeds(scale_to("float32") && sized("Resize", 64));
    assert_compiles_to(2, "(64, 64, 3)");
    assert_int_equal(recipe.passes[1].render.source_type, DTYPE_FLOAT32);
}

static void padding_after_a_normalization_takes_a_pass_so_that_it_stays_zero(void **state)
{
    begin(thumbnail);
    assert_succeeds(scale_to("float32") && normalize() && sized("CenterCrop", 40));
    assert_compiles_to(2, "(40, 40, 3)");
    assert_null(recipe.passes[1].affine);
}

static void a_conversion_that_loses_bits_is_not_skipped(void **state)
{
    begin(thumbnail);
    assert_succeeds(scale_to("float16") && scale_to("float32"));
    assert_compiles_to(2, "(32, 32, 3)");
}

static void scaling_and_normalizing_are_one_map_for_each_channel(void **state)
{
    begin(thumbnail);
    assert_succeeds(scale_to("float32") && normalize());
    assert_compiles_to(1, "(32, 32, 3)");
    assert_int_equal(recipe.passes[0].affine_count, 3);
    for (size_t channel = 0; channel < 3; channel++) {
        assert_true(fabs(recipe.passes[0].affine[channel].shift - 127.5) < 1e-12);
        assert_true(fabs(recipe.passes[0].affine[channel].scale - 4.0 / 255) < 1e-16);
    }
}

static void a_picture_is_measured_by_its_own_sides(void **state)
{
    struct shape output;
    begin(photograph);
    assert_succeeds(sized("Resize", 100) && channels_first());
    assert_compiles_to(1, "(3, None, None)");
    assert_succeeds(recipe_measure(&recipe, &(struct picture){.width = 500, .height = 375}, 0,
                                   &output, &error));
    assert_string_equal(shape_text(&output).text, "(3, 100, 133)");
}

static void an_image_that_would_be_too_large_is_refused(void **state)
{
    begin(thumbnail);
    assert_succeeds(sized("Resize", 30000));
    assert_fails(
        recipe_finish(&recipe, &error), ERROR_INVALID,
        "the transforms make a sample of shape (30000, 30000, 3), past the limit of 1073741824 "
        "elements");
}

static void a_chain_has_a_limit_of_passes(void **state)
{
    begin(thumbnail);
    for (int index = 0; index < PASSES_MAX; index++) {
        assert_succeeds(sized("Resize", 16));
    }
    assert_fails(sized("Resize", 16), ERROR_INVALID, "Resize: the chain needs more than 16 passes");
}

static void a_chain_has_a_limit_of_steps(void **state)
{
    begin(thumbnail);
    for (int index = 0; index < STEPS_MAX; index++) {
        assert_succeeds(flip());
    }
    assert_fails(flip(), ERROR_INVALID,
                 "RandomHorizontalFlip: a chain has at most 32 steps of geometry and colour");
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(rows_with_no_transform_take_no_pass),
        TEST(a_new_axis_of_channels_takes_no_pass),
        TEST(a_picture_always_takes_a_pass),
        TEST(the_usual_training_chain_takes_one_pass),
        TEST(the_usual_evaluation_chain_takes_one_pass),
        TEST(a_chain_with_no_resize_does_not_resample),
        TEST(the_full_training_chain_takes_two_passes_and_erases_in_place),
        TEST(a_padded_crop_and_a_flip_take_one_pass),
        TEST(changes_of_colour_share_a_pass),
        TEST(a_patch_of_a_volume_is_cut_clipped_and_scaled_in_one_pass),
        TEST(each_resize_takes_a_pass),
        TEST(a_resize_of_floats_is_not_done_on_the_integers_before_them),
        TEST(padding_after_a_normalization_takes_a_pass_so_that_it_stays_zero),
        TEST(a_conversion_that_loses_bits_is_not_skipped),
        TEST(scaling_and_normalizing_are_one_map_for_each_channel),
        TEST(a_picture_is_measured_by_its_own_sides),
        TEST(an_image_that_would_be_too_large_is_refused),
        TEST(a_chain_has_a_limit_of_passes),
        TEST(a_chain_has_a_limit_of_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
