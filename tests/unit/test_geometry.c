/* Random chains, once composed into an axis for the kernels and once done to a row step by step. */
#include "daemon/feed/geometry.h"
#include "kernels/host/kernels.h"

#include "tests/unit/testing.h"

enum {
    LENGTH_MAX = 64,
    CHAINS = 5000,
};

/* Both sum the same few products, but round them in another order. Values are below 1. */
#define ROUNDING 1e-5

struct chain {
    float source[LENGTH_MAX];
    int32_t source_length;
    struct axis axis;
    double values[LENGTH_MAX];
    int32_t length;
};

static struct chain begin(void)
{
    int32_t length = draw(1, LENGTH_MAX);
    struct chain chain = {.source_length = length, .axis = axis_whole(length), .length = length};
    for (int32_t index = 0; index < length; index++) {
        chain.source[index] = (float)draw(1, 1023) / 1024;
        chain.values[index] = chain.source[index];
    }
    return chain;
}

static void crop(struct chain *chain, int32_t offset, int32_t length)
{
    const struct chain before = *chain;
    axis_crop(&chain->axis, offset, length);
    chain->length = length;
    for (int32_t index = 0; index < length; index++) {
        int32_t from = offset + index;
        chain->values[index] = from >= 0 && from < before.length ? before.values[from] : 0;
    }
}

static void flip(struct chain *chain)
{
    const struct chain before = *chain;
    axis_flip(&chain->axis);
    for (int32_t index = 0; index < chain->length; index++) {
        chain->values[index] = before.values[chain->length - 1 - index];
    }
}

static void resize(struct chain *chain, int32_t length)
{
    const struct chain before = *chain;
    double reduction = (double)before.length / length;
    axis_resize(&chain->axis, length, INTERPOLATE_BILINEAR);
    chain->length = length;
    for (int32_t index = 0; index < length; index++) {
        double sum = 0;
        double weights = 0;
        for (int32_t from = 0; from < before.length; from++) {
            double distance = fabs(from + 0.5 - (index + 0.5) * reduction);
            double weight = fmax(1 - distance / fmax(reduction, 1), 0);
            sum += weight * before.values[from];
            weights += weight;
        }
        chain->values[index] = sum / weights;
    }
}

static void crop_and_flip(struct chain *chain, bool may_pad)
{
    for (int32_t steps = draw(0, 4); steps; steps--) {
        if (draw(0, 1)) {
            flip(chain);
        } else if (may_pad) {
            int32_t offset = draw(-10, chain->length);
            crop(chain, offset, draw(1, LENGTH_MAX));
        } else {
            int32_t offset = draw(0, chain->length - 1);
            crop(chain, offset, draw(1, chain->length - offset));
        }
    }
}

static struct chain random_resizing_chain(void)
{
    struct chain chain = begin();
    crop_and_flip(&chain, false);
    resize(&chain, draw(1, LENGTH_MAX));
    crop_and_flip(&chain, true);
    return chain;
}

/* Runs the chain's source through a kernel as one row, and then as one column. */
static void assert_renders(const struct chain *chain, enum kernel kernel, double tolerance)
{
    for (int is_column = 0; is_column <= 1; is_column++) {
        float output[LENGTH_MAX];
        const struct render_job job = {
            .source = (const uint8_t *)chain->source,
            .target = (uint8_t *)output,
            .row_stride = is_column ? 1 : chain->source_length,
            .pixel_stride = 1,
            .x = is_column ? axis_whole(1) : chain->axis,
            .y = is_column ? chain->axis : axis_whole(1),
        };
        const struct launch launch = {
            .kernel = kernel,
            .job_count = 1,
            .jobs = &job,
            .render = {DTYPE_FLOAT32, DTYPE_FLOAT32, .channels = 1, .largest_width = job.x.size,
                       .largest_height = job.y.size},
        };
        assert_int_equal(chain->axis.size, chain->length);
        assert_succeeds(host_launch(&launch, &error));
        for (int32_t index = 0; index < chain->length; index++) {
            assert_true(fabs(output[index] - chain->values[index]) <= tolerance);
        }
    }
}

static void crops_pads_and_flips_compose_exactly(void **state)
{
    for (int round = 0; round < CHAINS; round++) {
        struct chain chain = begin();
        crop_and_flip(&chain, true);
        assert_renders(&chain, KERNEL_REMAP, 0);
    }
}

static void a_resize_composes_with_what_comes_before_and_after(void **state)
{
    for (int round = 0; round < CHAINS; round++) {
        const struct chain chain = random_resizing_chain();
        assert_renders(&chain, KERNEL_RESAMPLE, ROUNDING);
    }
}

/* Only that much of a JPEG is decoded. */
static void nothing_outside_the_reach_is_read(void **state)
{
    for (int round = 0; round < CHAINS; round++) {
        struct chain chain = random_resizing_chain();
        int32_t first = 0;
        int32_t count = 0;
        if (chain.axis.visible_begin < chain.axis.visible_end) {
            axis_reach(&chain.axis, &first, &count);
            assert_in_range(first, 0, chain.source_length - 1);
            assert_in_range(count, 1, chain.source_length - first);
        }
        for (int32_t index = 0; index < chain.source_length; index++) {
            if (index < first || index >= first + count) {
                chain.source[index] = NAN;
            }
        }
        assert_renders(&chain, KERNEL_RESAMPLE, ROUNDING);
    }
}

static void the_reach_of_a_plain_crop_is_the_crop(void **state)
{
    struct axis axis = axis_whole(500);
    int32_t first = 0;
    int32_t count = 0;
    axis_flip(&axis);
    axis_crop(&axis, 100, 224);
    axis_reach(&axis, &first, &count);
    assert_int_equal(first, 176);
    assert_int_equal(count, 224);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crops_pads_and_flips_compose_exactly),
        cmocka_unit_test(a_resize_composes_with_what_comes_before_and_after),
        cmocka_unit_test(nothing_outside_the_reach_is_read),
        cmocka_unit_test(the_reach_of_a_plain_crop_is_the_crop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
