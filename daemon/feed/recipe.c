#include "daemon/feed/recipe.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/varying.h"

#include <stdlib.h>

void recipe_initialize(struct recipe *recipe, const char *field, const struct shape *stored)
{
    *recipe = (struct recipe){.stored = *stored, .shape = *stored};
    for (const char *letter = field; *letter; letter++) {
        recipe->key = mix_in(recipe->key, (unsigned char)*letter);
    }
}

void recipe_finalize(struct recipe *recipe)
{
    for (size_t index = 0; index < recipe->pass_count; index++) {
        free(recipe->passes[index].affine);
    }
}

/* ---- Fusing ---- */

static bool is_image(const struct shape *shape)
{
    return (shape->rank == 2 || shape->rank == 3) && varying_axes(shape) % 2 == 0;
}

/* Such samples have no geometry, so every pass takes all their elements as one row. */
static bool varies_flatly(const struct recipe *recipe)
{
    return shape_varies(&recipe->stored) && !is_image(&recipe->stored);
}

/* SIZE_LIMIT if they are more. */
static uint64_t count_elements(struct shape shape)
{
    uint64_t elements = 0;
    shape.dtype = DTYPE_UINT8;
    return shape_bytes(&shape, 1, &elements) ? elements : SIZE_LIMIT;
}

static struct pass *last_pass(struct recipe *recipe)
{
    return recipe->pass_count ? &recipe->passes[recipe->pass_count - 1] : NULL;
}

static struct pass *begin_pass(struct recipe *recipe, bool only_copies, struct error *error)
{
    const struct shape *shape = &recipe->shape;
    uint64_t bytes = 0;
    if (dtypes[shape->dtype].kind == KIND_COMPLEX && !only_copies) {
        error_set(error, ERROR_INVALID, "complex numbers cannot be transformed");
        return NULL;
    }
    if (!shape_varies(shape) &&
        (!shape_bytes(shape, 1, &bytes) || !bytes ||
         bytes / MIN(dtypes[shape->dtype].size, sizeof(uint64_t)) > TRANSFORMED_ELEMENTS_MAX)) {
        error_set(error, ERROR_INVALID, "it takes samples of 1 to %d elements, not of shape %s",
                  TRANSFORMED_ELEMENTS_MAX, shape_text(shape).text);
        return NULL;
    }
    if (recipe->pass_count == PASSES_MAX) {
        error_set(error, ERROR_INVALID, "the chain needs more than %d passes", PASSES_MAX);
        return NULL;
    }
    struct pass *pass = &recipe->passes[recipe->pass_count++];
    *pass = (struct pass){
        .input = *shape,
        .first_step = recipe->step_count,
        .is_flat = !is_image(shape),
        .render = {.source_type = shape->dtype, .target_type = shape->dtype},
    };
    return pass;
}

static bool takes_step(const struct pass *pass, enum step_kind kind)
{
    switch (kind) {
    case STEP_FLIPS:
        return !pass->is_flat;
    case STEP_CROPS:
        /* The kernel pads with zeros before its affine map, not after. */
        return !pass->is_flat && !pass->affine;
    default:
        return !pass->affine && !pass->converts && !pass->resamples && !pass->may_pad;
    }
}

static bool check_resizable(const struct shape *shape, struct error *error)
{
    const struct dtype_traits *traits = &dtypes[shape->dtype];
    if (traits->size > (dtype_is_float(shape->dtype) ? 4 : 2) || traits->kind == KIND_BOOL) {
        return fail(error, ERROR_INVALID,
                    "it cannot interpolate %s; put ToDtype(\"float32\") first", traits->name);
    }
    return MAX(shape->sizes[0], shape->sizes[1]) <= IMAGE_SIDE_MAX ||
           fail(error, ERROR_INVALID, "it takes images of up to %d pixels a side, not of shape %s",
                IMAGE_SIDE_MAX, shape_text(shape).text);
}

bool recipe_add_step(struct recipe *recipe, enum step_kind kind, step_function *apply,
                     const void *settings, size_t settings_bytes, struct error *error)
{
    if (!is_image(&recipe->shape)) {
        return fail(
            error, ERROR_INVALID,
            "it takes samples of shape (height, width) or (height, width, channels), not %s",
            shape_text(&recipe->shape).text);
    }
    if (recipe->step_count == STEPS_MAX) {
        return fail(error, ERROR_INVALID, "a chain has at most %d geometric transforms", STEPS_MAX);
    }
    if (kind == STEP_RESIZES && !check_resizable(&recipe->shape, error)) {
        return false;
    }
    struct pass *pass = last_pass(recipe);
    pass = pass && takes_step(pass, kind) ? pass : begin_pass(recipe, false, error);
    if (!pass) {
        return false;
    }
    struct step *step = &recipe->steps[recipe->step_count++];
    step->apply = apply;
    memcpy(step->settings, settings, settings_bytes);
    pass->step_count++;
    pass->resamples |= kind == STEP_RESIZES;
    pass->may_pad |= kind == STEP_CROPS;
    return true;
}

/* Makes the pass's affine map `count` long, and follows it with `maps`, of 1 or that many. */
static bool compose(struct pass *pass, size_t count, const struct affine *maps, size_t map_count,
                    struct error *error)
{
    struct affine *composed = allocate(count, sizeof *composed, error);
    if (!composed) {
        return false;
    }
    for (size_t index = 0; index < count; index++) {
        const struct affine first =
            pass->affine ? pass->affine[index % pass->affine_count] : (struct affine){.scale = 1};
        const struct affine second = maps[index % map_count];
        double shift = first.shift + second.shift / first.scale;
        double scale = first.scale * second.scale;
        composed[index] = (struct affine){shift, scale, (float)shift, (float)scale};
    }
    free(pass->affine);
    pass->affine = composed;
    pass->affine_count = count;
    return true;
}

static bool takes_conversion(const struct pass *pass, enum dtype dtype)
{
    /* The kernels compute in float32, so going through it on the way to less changes nothing. */
    bool is_narrow_float = dtype_is_float(dtype) && dtype != DTYPE_FLOAT64;
    if (pass->converts) {
        return pass->render.target_type == DTYPE_FLOAT32 && is_narrow_float;
    }
    return !pass->resamples || is_narrow_float;
}

bool recipe_add_conversion(struct recipe *recipe, enum dtype dtype, double factor,
                           struct error *error)
{
    struct pass *pass = last_pass(recipe);
    pass = pass && takes_conversion(pass, dtype) ? pass : begin_pass(recipe, false, error);
    if (!pass) {
        return false;
    }
    pass->converts = true;
    pass->render.target_type = dtype;
    recipe->shape.dtype = dtype;
    const struct affine map = {.scale = factor};
    return factor == 1 || compose(pass, MAX(pass->affine_count, 1), &map, 1, error);
}

bool recipe_add_affine(struct recipe *recipe, const struct affine *maps, size_t count,
                       struct error *error)
{
    /* The last axis of a matrix cannot be both an image's width and its channels. */
    bool must_be_flat = count > 1 && recipe->shape.rank == 2;
    struct pass *pass = last_pass(recipe);
    pass = pass && !(must_be_flat && pass->step_count) ? pass : begin_pass(recipe, false, error);
    if (!pass) {
        return false;
    }
    pass->is_flat |= must_be_flat;
    return compose(pass, MAX(pass->affine_count, count), maps, count, error);
}

/* Settles how the kernel sees the pass's input: as rows of pixels of some channels. */
static bool finish_pass(struct pass *pass, bool channels_first, struct error *error)
{
    const struct shape *input = &pass->input;
    int64_t last = input->rank ? input->sizes[input->rank - 1] : 1;
    if (pass->is_flat) {
        int64_t channels = channels_first || pass->affine_count > 1 ? last : 1;
        if (channels < 1 || channels > TRANSFORMED_ELEMENTS_MAX) {
            return fail(error, ERROR_INVALID, "the last axis of %s cannot be its channels",
                        shape_text(input).text);
        }
        pass->render.channels = (int32_t)channels;
        pass->width = shape_varies(input) ? SIZE_VARIES
                                          : (int32_t)(count_elements(*input) / (uint64_t)channels);
        pass->height = 1;
    } else {
        pass->render.channels = (int32_t)(input->rank == 3 ? last : 1);
        pass->width = (int32_t)input->sizes[1];
        pass->height = (int32_t)input->sizes[0];
    }
    pass->render.channels_first = channels_first;
    pass->pixel_elements = (uint64_t)pass->render.channels;
    if (dtypes[input->dtype].kind == KIND_COMPLEX) {
        /* They are only copied, and the kernels know no such type. */
        pass->render.channels *= (int32_t)(dtypes[input->dtype].size / sizeof(uint64_t));
        pass->render.source_type = DTYPE_UINT64;
        pass->render.target_type = DTYPE_UINT64;
    }
    const struct affine identity = {.scale = 1};
    return !pass->affine || compose(pass, (size_t)pass->render.channels, &identity, 1, error);
}

bool recipe_finish(struct recipe *recipe, struct error *error)
{
    /* An image with no axis of channels gains one, which moves nothing. */
    bool transposes = recipe->channels_first && recipe->shape.rank > 2;
    /* A picture needs a pass to be decoded into, or padded in. */
    if (!recipe->pass_count &&
        (transposes || shape_varies(&recipe->shape) || recipe->is_unaligned) &&
        !begin_pass(recipe, !transposes, error)) {
        return false;
    }
    for (size_t index = 0; index < recipe->pass_count; index++) {
        if (!finish_pass(&recipe->passes[index], transposes && index + 1 == recipe->pass_count,
                         error)) {
            return false;
        }
    }
    struct shape output;
    return recipe_varies(recipe) || !recipe->pass_count ||
           recipe_measure(recipe, &(struct picture){.width = 1, .height = 1}, 0, &output, error);
}

/* ---- Following ---- */

/* The first pass pads. */
static void place_flatly(const struct recipe *recipe, const struct picture *picture,
                         uint64_t elements, struct geometry geometries[PASSES_MAX])
{
    const uint64_t own = count_elements(shape_of_picture(&recipe->stored, picture));
    for (size_t index = 0; index < recipe->pass_count; index++) {
        const uint64_t channels = recipe->passes[index].pixel_elements;
        geometries[index].x = axis_whole((int32_t)((index ? elements : own) / channels));
        geometries[index].y = axis_whole(1);
        axis_crop(&geometries[index].x, 0, (int32_t)(elements / channels));
    }
}

void recipe_place(const struct recipe *recipe, const struct picture *picture, uint64_t sample_key,
                  uint64_t elements, struct geometry geometries[PASSES_MAX])
{
    if (varies_flatly(recipe)) {
        place_flatly(recipe, picture, elements, geometries);
        return;
    }
    int32_t width = (int32_t)picture->width;
    int32_t height = (int32_t)picture->height;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        const struct pass *pass = &recipe->passes[index];
        struct geometry *geometry = &geometries[index];
        geometry->x = axis_whole(pass->width == SIZE_VARIES ? width : pass->width);
        geometry->y = axis_whole(pass->height == SIZE_VARIES ? height : pass->height);

        for (size_t step = pass->first_step; step < pass->first_step + pass->step_count; step++) {
            struct random random = {.key = mix_in(mix_in(sample_key, recipe->key), step)};
            recipe->steps[step].apply(recipe->steps[step].settings, geometry, &random);
        }
        width = geometry->x.size;
        height = geometry->y.size;
    }
}

bool recipe_varies(const struct recipe *recipe)
{
    return shape_varies(&recipe->shape) ||
           (recipe->pass_count > 1 && shape_varies(&recipe->passes[1].input));
}

static struct shape laid_out(const struct recipe *recipe, struct shape shape)
{
    if (recipe->channels_first) {
        int64_t channels = shape.rank == 2 ? 1 : shape.sizes[--shape.rank];
        memmove(shape.sizes + 1, shape.sizes, shape.rank++ * sizeof shape.sizes[0]);
        shape.sizes[0] = channels;
    }
    return shape;
}

struct shape recipe_output(const struct recipe *recipe)
{
    return laid_out(recipe, recipe->shape);
}

bool recipe_measure(const struct recipe *recipe, const struct picture *picture, uint64_t sample_key,
                    struct shape *output, struct error *error)
{
    if (varies_flatly(recipe)) {
        const struct shape sample = shape_of_picture(&recipe->shape, picture);
        *output = laid_out(recipe, sample);
        const uint64_t words = divide_up(dtypes[sample.dtype].size, sizeof(uint64_t));
        return count_elements(sample) * words <= TRANSFORMED_ELEMENTS_MAX ||
               fail(error, ERROR_INVALID, "its shape is %s, past the limit of %d elements",
                    shape_text(&sample).text, TRANSFORMED_ELEMENTS_MAX);
    }
    struct geometry geometries[PASSES_MAX];
    recipe_place(recipe, picture, sample_key, 0, geometries);

    struct shape shape = recipe->shape;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        int32_t width = geometries[index].x.size;
        int32_t height = geometries[index].y.size;
        int32_t channels = recipe->passes[index].render.channels;
        if ((int64_t)width * height > TRANSFORMED_ELEMENTS_MAX / channels) {
            return fail(
                error, ERROR_INVALID,
                "the transforms make an image of %d x %d x %d, past the limit of %d elements",
                height, width, channels, TRANSFORMED_ELEMENTS_MAX);
        }
        if (shape_varies(&recipe->shape)) {
            shape.sizes[0] = height;
            shape.sizes[1] = width;
        }
    }
    *output = laid_out(recipe, shape);
    return true;
}
