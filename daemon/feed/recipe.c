#include "daemon/feed/recipe.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/varying.h"
#include "daemon/feed/fuse.h"
#include "daemon/feed/trace.h"

#include <stdlib.h>

void recipe_initialize(struct recipe *recipe, const char *field, const struct shape *stored)
{
    *recipe = (struct recipe){.field = field, .stored = *stored, .shape = *stored};
}

void recipe_finalize(struct recipe *recipe)
{
    for (size_t index = 0; index < recipe->pass_count; index++) {
        free(recipe->passes[index].affine);
        free(recipe->passes[index].fill);
    }
    free(recipe->passes);
    free(recipe->steps);
}

bool recipe_pads(const struct recipe *recipe)
{
    return shape_is_padded(&recipe->stored) && recipe->shape.sizes[0] == SIZE_VARIES;
}

bool recipe_has_images(const struct recipe *recipe)
{
    const struct shape *shape = &recipe->shape;
    return (shape->rank == 2 || (shape->rank == 3 && shape->sizes[2] != SIZE_VARIES)) &&
           !recipe_pads(recipe);
}

/* ---- Finishing ---- */

size_t recipe_channel_values(const struct recipe *recipe)
{
    size_t count = 0;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        count += recipe->passes[index].affine_count + recipe->passes[index].fill_count;
    }
    return count;
}

bool check_channel_values(size_t count, struct error *error)
{
    return count <= CHANNEL_VALUES_MAX ||
           fail(error, ERROR_INVALID,
                "scaling and filling take a value for each channel, and %zu are past a loader's "
                "limit of %d",
                count, CHANNEL_VALUES_MAX);
}

/* Settles which of the input's axes are pixels, and which are their channels. */
static bool count_channels(struct pass *pass, struct error *error)
{
    const struct shape *input = &pass->input;
    const bool tells_channels = pass->deeds & DEED_TELLS_CHANNELS && !pass->render.is_one_hot;
    /* The last axis of a matrix cannot be both an image's width and its channels. */
    const bool is_table = tells_channels && input->rank == 2;
    /* Each channel costs an affine map, and pooling their moments costs their count squared. */
    const bool is_deep = !tells_channels && input->rank == 3 && input->sizes[2] > FEW_CHANNELS;
    if (!pass->step_count && (is_table || is_deep)) {
        pass->rank = 0;
    }
    pass->pixel_elements = 1;
    const uint32_t first = pass->rank ? pass->rank : input->rank - (tells_channels && input->rank);
    for (uint32_t axis = first; axis < input->rank; axis++) {
        if (input->sizes[axis] < 1 ||
            !size_scale(&pass->pixel_elements, (uint64_t)input->sizes[axis]) ||
            pass->pixel_elements > TRANSFORMED_ELEMENTS_MAX / 2) {
            return fail(error, ERROR_INVALID, "the last axis of %s cannot be its channels",
                        shape_text(input).text);
        }
    }
    return true;
}

static bool spread_fill(struct pass *pass, struct error *error)
{
    const size_t channels = (size_t)pass->render.source_channels;
    if (!check_channel_values(channels, error)) {
        return false;
    }
    double *spread = allocate(channels, sizeof *spread, error);
    for (size_t index = 0; spread && index < channels; index++) {
        spread[index] = pass->fill[index % pass->fill_count];
    }
    free(pass->fill);
    pass->fill = spread;
    pass->fill_count = channels;
    return spread != NULL;
}

/* `source_type` is what the pass before it wrote. */
static bool finish_pass(struct pass *pass, enum dtype source_type, struct error *error)
{
    struct render *render = &pass->render;
    if (!count_channels(pass, error)) {
        return false;
    }
    render->source_type = source_type;
    render->source_channels = (int32_t)pass->pixel_elements;
    if (pass->kind == PASS_ERASE) {
        render->target_type = source_type;
    }
    if (dtypes[source_type].kind == KIND_COMPLEX) {
        /* They are only copied, and the kernels know no such type. */
        render->source_channels *= (int32_t)(dtypes[source_type].size / sizeof(uint64_t));
        render->source_type = DTYPE_UINT64;
        render->target_type = DTYPE_UINT64;
    }
    render->channels = render->channels ? render->channels : render->source_channels;
    const struct affine identity = {.scale = 1};
    return (!pass->affine || pass_compose(pass, (size_t)render->channels, &identity, 1, error)) &&
           (!pass->fill || spread_fill(pass, error));
}

bool recipe_finish(struct recipe *recipe, struct error *error)
{
    if (recipe_pads(recipe) && recipe->step_count) {
        return fail(error, ERROR_INVALID,
                    "%s: samples of shape %s must be cropped to one length too, as by "
                    "RandomCrop(length, pad_if_needed=True)",
                    recipe->steps[0].name, shape_text(&recipe->stored).text);
    }
    if (!fuse_layout(recipe, error)) {
        return false;
    }
    enum dtype type = recipe->stored.dtype;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        if (!finish_pass(&recipe->passes[index], type, error) ||
            !check_channel_values(recipe_channel_values(recipe), error)) {
            return false;
        }
        type = recipe->passes[index].render.target_type;
    }
    struct shape output;
    return recipe_varies(recipe) || !recipe->pass_count ||
           recipe_measure(recipe, &(struct picture){.width = 1, .height = 1}, 0, &output, error);
}

/* ---- Measuring ---- */

bool recipe_varies(const struct recipe *recipe)
{
    bool varies = recipe->may_refuse || shape_varies(&recipe->shape);
    for (size_t index = 0; index < recipe->pass_count; index++) {
        const struct pass *pass = &recipe->passes[index];
        varies |= (index || !pass->is_image) && shape_varies(&pass->input);
    }
    return varies;
}

bool recipe_check_mask(const struct recipe *mask, const struct shape *own,
                       const struct shape *leaders, struct error *error)
{
    bool fits = mask->shared_rank <= MIN(own->rank, leaders->rank);
    for (uint32_t axis = 0; fits && !mask->is_fitted && axis < mask->shared_rank; axis++) {
        fits = own->sizes[axis] == leaders->sizes[axis] || own->sizes[axis] == SIZE_VARIES ||
               leaders->sizes[axis] == SIZE_VARIES;
    }
    return fits ||
           fail(error, ERROR_INVALID,
                "field '%s' has shape %s and field '%s' has %s, so they cannot share their "
                "geometry; for images, put Resize((height, width)) first",
                mask->field, shape_text(own).text, mask->leader->field, shape_text(leaders).text);
}

static struct shape laid_out(const struct recipe *recipe, struct shape shape)
{
    if (recipe->channel_order != CHANNELS_LAST) {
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
    struct trace trace;
    trace_begin(&trace, recipe, picture, sample_key);
    for (size_t index = 0; index < recipe->pass_count; index++) {
        if (!trace_check_pass(&trace, &recipe->passes[index], error)) {
            return false;
        }
    }
    *output = laid_out(recipe, trace_shape(&trace, &recipe->shape));
    return true;
}
