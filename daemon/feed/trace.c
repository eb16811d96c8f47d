#include "daemon/feed/trace.h"

#include "base/size.h"
#include "daemon/codecs/varying.h"

void trace_begin(struct trace *trace, const struct recipe *recipe, const struct picture *picture,
                 uint64_t sample_key)
{
    const struct shape sample = shape_of_picture(&recipe->stored, picture);
    trace->recipe = recipe;
    trace->sample_key = sample_key;
    trace->padded_length = 0;
    memcpy(trace->sizes, sample.sizes, sizeof trace->sizes);
    trace->canvas.landmark.is_found = false;
    trace->canvas.problem = NULL;
}

struct shape trace_shape(const struct trace *trace, const struct shape *shape)
{
    struct shape sample = *shape;
    for (uint32_t axis = 0; axis < MIN(shape->rank, AXES_MAX); axis++) {
        sample.sizes[axis] =
            shape->sizes[axis] == SIZE_VARIES ? trace->sizes[axis] : shape->sizes[axis];
    }
    return sample;
}

/* SIZE_LIMIT if they are more. */
static uint64_t count_elements(struct shape shape)
{
    uint64_t elements = 0;
    shape.dtype = DTYPE_UINT8;
    return shape_bytes(&shape, 1, &elements) ? elements : SIZE_LIMIT;
}

uint64_t trace_pixels(const struct trace *trace)
{
    uint64_t pixels = 1;
    for (uint32_t axis = 0; axis < trace->canvas.rank; axis++) {
        if (!size_scale(&pixels, (uint64_t)trace->canvas.axes[axis].size)) {
            return SIZE_LIMIT;
        }
    }
    return pixels;
}

static int32_t flat_pixels(const struct trace *trace, const struct pass *pass)
{
    return (int32_t)(count_elements(trace_shape(trace, &pass->input)) / pass->pixel_elements);
}

/* As one row of pixels, which one pass pads for all that follow. */
static void lay_flat(struct trace *trace, const struct pass *pass)
{
    const struct recipe *recipe = trace->recipe;
    trace->canvas.rank = 1;
    trace->canvas.axes[0] = axis_whole(flat_pixels(trace, pass));
    trace->strides[0] = pass->render.source_channels;
    if (trace->padded_length && pass == &recipe->passes[recipe->first_wide]) {
        trace->sizes[0] = trace->padded_length;
        axis_crop(&trace->canvas.axes[0], 0, flat_pixels(trace, pass));
    }
}

static void lay_out(struct trace *trace, const struct pass *pass)
{
    struct canvas *canvas = &trace->canvas;
    int32_t stride = pass->render.source_channels;
    canvas->rank = pass->rank;
    for (uint32_t axis = pass->rank; axis--;) {
        const int64_t size = pass->input.sizes[axis];
        canvas->axes[axis] = axis_whole((int32_t)(size == SIZE_VARIES ? trace->sizes[axis] : size));
        trace->strides[axis] = stride;
        stride *= canvas->axes[axis].size;
    }
    canvas->effects.reading = READ_PLAIN;
    canvas->effects.tint_count = 0;
    canvas->effects.surveyed = NO_SURVEY;
    if (pass->kind == PASS_ERASE) {
        canvas->axes[AXIS_X].visible_end = 0;
    }
}

static struct random random_for(const struct trace *trace, struct draw draw)
{
    return (struct random){.key = mix_in(mix_in(trace->sample_key, draw.field_key), draw.number)};
}

static void take_step(struct trace *trace, const struct step *step)
{
    for (size_t gate = 0; gate < step->gates.count; gate++) {
        struct random random = random_for(trace, step->gates.draws[gate]);
        if (!random_chance(&random, step->gates.probabilities[gate])) {
            return;
        }
    }
    struct random random = random_for(trace, step->draw);
    step->apply(step->settings, &trace->canvas, &random);
}

/* Returns the step that has a problem with the sample, if one has. */
static const struct step *take_steps(struct trace *trace, const struct pass *pass)
{
    if (!pass->rank) {
        lay_flat(trace, pass);
        return NULL;
    }
    lay_out(trace, pass);
    for (size_t index = pass->first_step; index < pass->first_step + pass->step_count; index++) {
        take_step(trace, &trace->recipe->steps[index]);
        for (uint32_t axis = 0; axis < pass->rank; axis++) {
            trace->sizes[axis] = trace->canvas.axes[axis].size;
        }
        if (trace->canvas.problem) {
            return &trace->recipe->steps[index];
        }
    }
    return NULL;
}

void trace_pass(struct trace *trace, const struct pass *pass)
{
    take_steps(trace, pass);
}

bool trace_check_pass(struct trace *trace, const struct pass *pass, struct error *error)
{
    struct shape sample = trace_shape(trace, &pass->input);
    const uint64_t pixels = count_elements(sample) / pass->pixel_elements;
    if (pixels > (uint64_t)(TRANSFORMED_ELEMENTS_MAX / pass->render.source_channels)) {
        return fail(error, ERROR_INVALID, "its shape is %s, past the limit of %d elements",
                    shape_text(&sample).text, TRANSFORMED_ELEMENTS_MAX);
    }
    if (!pixels && pass->step_count && !shape_is_padded(&trace->recipe->stored)) {
        return fail(error, ERROR_INVALID, "%s: a sample of shape %s is empty",
                    trace->recipe->steps[pass->first_step].name, shape_text(&sample).text);
    }
    const struct step *step = take_steps(trace, pass);
    memcpy(sample.sizes, trace->sizes, pass->step_count ? pass->rank * sizeof sample.sizes[0] : 0);
    if (step) {
        return fail(error, ERROR_INVALID, "%s: a sample of shape %s %s", step->name,
                    shape_text(&sample).text, trace->canvas.problem);
    }
    return pass->kind == PASS_MOMENTS ||
           trace_pixels(trace) <= (uint64_t)(TRANSFORMED_ELEMENTS_MAX / pass->render.channels) ||
           fail(error, ERROR_INVALID,
                "the transforms make a sample of shape %s, past the limit of %d elements",
                shape_text(&sample).text, TRANSFORMED_ELEMENTS_MAX);
}
