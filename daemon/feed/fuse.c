#include "daemon/feed/fuse.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/varying.h"
#include "kernels/moments.h"

#include <assert.h>
#include <stdlib.h>

enum {
    DEEDS_ON_VALUES = DEED_CLIPS | DEED_CONVERTS | DEED_MAPS,
    DEEDS_ON_SHAPE = DEED_CHANGES_CHANNELS | DEED_RESHAPES,
};

/* ---- Passes ---- */

static struct pass *last_pass(const struct recipe *recipe)
{
    return recipe->pass_count ? &recipe->passes[recipe->pass_count - 1] : NULL;
}

/* The last that has an output of its own. */
static struct pass *writer_of(const struct recipe *recipe)
{
    return recipe->pass_count ? &recipe->passes[recipe->writer] : NULL;
}

/* The first pass of such samples reads what a decoder has left, and so must take it as an image. */
static bool may_be_coded(const struct recipe *recipe)
{
    return recipe->pass_count ? recipe->pass_count == 1 && recipe->passes[0].is_image &&
                                    shape_varies(&recipe->stored)
                              : recipe_has_images(recipe) && shape_varies(&recipe->stored);
}

static bool check_size(const struct shape *shape, struct error *error)
{
    uint64_t bytes = 0;
    return shape_varies(shape) ||
           (shape_bytes(shape, 1, &bytes) && bytes &&
            bytes / MIN(dtypes[shape->dtype].size, sizeof(uint64_t)) <= TRANSFORMED_ELEMENTS_MAX) ||
           fail(error, ERROR_INVALID, "it takes samples of 1 to %d elements, not of shape %s",
                TRANSFORMED_ELEMENTS_MAX, shape_text(shape).text);
}

/* A pass that only copies. */
static struct pass *append_pass(struct recipe *recipe, struct error *error)
{
    if (recipe->pass_count == PASSES_MAX) {
        error_set(error, ERROR_INVALID, "the chain needs more than %d passes", PASSES_MAX);
        return NULL;
    }
    if (!check_size(&recipe->shape, error) ||
        !reserve_items(&recipe->passes, &recipe->pass_capacity, recipe->pass_count + 1,
                       sizeof *recipe->passes, error)) {
        return NULL;
    }
    struct pass *pass = &recipe->passes[recipe->pass_count++];
    *pass = (struct pass){
        .input = recipe->shape,
        .is_image = recipe_has_images(recipe),
        .rank = recipe_has_images(recipe) ? 2 : 0,
        .first_step = recipe->step_count,
        .render = {.pixel_type = recipe->shape.dtype, .target_type = recipe->shape.dtype},
    };
    return pass;
}

static struct pass *begin_pass(struct recipe *recipe, enum pass_kind kind, struct error *error)
{
    if (dtypes[recipe->shape.dtype].kind == KIND_COMPLEX) {
        error_set(error, ERROR_INVALID, "complex numbers cannot be transformed");
        return NULL;
    }
    struct pass *pass = append_pass(recipe, error);
    if (pass) {
        pass->kind = kind;
        recipe->writer = kind == PASS_ERASE ? recipe->writer : recipe->pass_count - 1;
    }
    return pass;
}

static bool can_tell_channels(const struct recipe *recipe, const struct pass *pass)
{
    const struct shape *shape = &recipe->shape;
    return !(pass->deeds & DEED_RESHAPES) && (!pass->step_count || pass->rank + 1 == shape->rank) &&
           !(pass->render.pools_channels && shape->sizes[shape->rank - 1] > FEW_CHANNELS);
}

/* ---- Steps ---- */

/* All axes but the last, if a step does not reach that too, and any that vary. */
static uint32_t rank_for(const struct pass *pass, const struct work *work)
{
    const struct shape *input = &pass->input;
    uint32_t rank = pass->rank ? pass->rank : MIN(input->rank - 1, AXES_MAX);
    for (uint32_t axis = rank; axis < input->rank; axis++) {
        rank = input->sizes[axis] == SIZE_VARIES ? axis + 1 : rank;
    }
    return MAX(rank, work->rank ? work->rank : 2);
}

static enum pass_kind pass_kind_for(const struct work *work)
{
    switch (work->kind) {
    case STEP_RESIZES:
        return work->interpolation >= INTERPOLATE_NEAREST ? PASS_REMAP : PASS_RESAMPLE;
    case STEP_READS:
    case STEP_TINTS:
        return PASS_EFFECTS;
    case STEP_ERASES:
        return PASS_ERASE;
    default:
        return PASS_REMAP;
    }
}

/* The deeds that cannot come before the step in one pass. */
static unsigned obstacles(const struct pass *pass, const struct work *work)
{
    if (work->kind == STEP_RESIZES) {
        /* The nearest pixel is another on the way back. */
        return DEEDS_ON_VALUES | DEED_PADS | DEED_RESIZES |
               (work->interpolation >= INTERPOLATE_NEAREST ? DEED_FLIPS : 0);
    }
    if (work->kind != STEP_PADS) {
        return 0;
    }
    if (work->border != BORDER_CONSTANT) {
        return DEED_PADS | DEED_RESIZES;
    }
    /* A pass has one fill, which goes through all that it does to values. */
    return work->fill.count || pass->fill ? DEEDS_ON_VALUES | DEED_PADS : DEED_CLIPS | DEED_MAPS;
}

static bool takes_step(const struct recipe *recipe, const struct pass *pass,
                       const struct work *work)
{
    if (!pass || pass->deeds & DEEDS_ON_SHAPE || work->kind == STEP_READS ||
        work->kind == STEP_ERASES) {
        return false;
    }
    if (work->kind == STEP_TINTS) {
        return pass->kind == PASS_EFFECTS && pass->tint_count + work->tint_count <= TINTS_MAX &&
               !(pass->deeds & (DEEDS_ON_VALUES | (work->surveys ? DEED_SURVEYS : 0)));
    }
    const uint32_t rank = rank_for(pass, work);
    const bool resamples = pass->kind == PASS_RESAMPLE || pass_kind_for(work) == PASS_RESAMPLE;
    const bool tells_channels = pass->deeds & DEED_TELLS_CHANNELS || work->fill.count > 1;
    return pass->kind <= PASS_RESAMPLE && !(pass->deeds & obstacles(pass, work)) &&
           !(resamples && work->fill.count) &&
           (rank == 2 || !(resamples || may_be_coded(recipe))) &&
           (!tells_channels || rank + 1 == pass->input.rank);
}

static struct pass *find_pass(struct recipe *recipe, const struct work *work, struct error *error)
{
    if (takes_step(recipe, last_pass(recipe), work)) {
        return last_pass(recipe);
    }
    bool needs_copy = work->kind == STEP_ERASES || (work->rank > 2 && may_be_coded(recipe));
    if (!recipe->pass_count && needs_copy && !begin_pass(recipe, PASS_REMAP, error)) {
        return NULL;
    }
    return begin_pass(recipe, pass_kind_for(work), error);
}

double held_in(enum dtype type, double value)
{
    union {
        double wide;
        uint8_t bytes[sizeof(double)];
    } element;
    store_double(type, &element, 0, value);
    return load_double(type, &element, 0);
}

static bool set_fill(struct pass *pass, struct fill fill, struct error *error)
{
    pass->fill = allocate(fill.count, sizeof *pass->fill, error);
    pass->fill_count = fill.count;
    for (size_t index = 0; pass->fill && index < fill.count; index++) {
        pass->fill[index] = held_in(pass->input.dtype, fill.values[index]);
    }
    return pass->fill != NULL;
}

static unsigned deeds_of(const struct work *work)
{
    static const unsigned by_kind[STEP_ERASES + 1] = {
        [STEP_FLIPS] = DEED_FLIPS, [STEP_PADS] = DEED_PADS, [STEP_RESIZES] = DEED_RESIZES};
    return by_kind[work->kind] | (work->surveys ? DEED_SURVEYS : 0) |
           (work->fill.count > 1 ? DEED_TELLS_CHANNELS : 0) |
           (work->channels ? DEED_CHANGES_CHANNELS : 0);
}

bool fuse_step(struct recipe *recipe, struct step step, const struct work *work,
               struct error *error)
{
    assert(work->settings_bytes <= sizeof step.settings);
    if (recipe->step_count == STEPS_MAX) {
        return fail(error, ERROR_INVALID, "a chain has at most %d steps of geometry and colour",
                    STEPS_MAX);
    }
    struct pass *pass = find_pass(recipe, work, error);
    if (!pass || (work->fill.count && !set_fill(pass, work->fill, error)) ||
        !reserve_items(&recipe->steps, &recipe->step_capacity, recipe->step_count + 1,
                       sizeof *recipe->steps, error)) {
        return false;
    }
    step.apply = work->apply;
    memcpy(step.settings, work->settings, work->settings_bytes);
    recipe->steps[recipe->step_count++] = step;

    if (pass_kind_for(work) == PASS_RESAMPLE) {
        pass->kind = PASS_RESAMPLE;
        pass->render.interpolation = work->interpolation;
    }
    if (work->is_unrounded) {
        pass->render.target_type = DTYPE_FLOAT32;
    }
    if (work->fill.count > 1 && pass->input.rank == 2) {
        /* A sequence that was cropped looks like a gray image, but this fill shows its channels. */
        pass->rank = 1;
    }
    pass->rank = rank_for(pass, work);
    pass->step_count++;
    pass->deeds |= deeds_of(work);
    pass->tint_count += work->tint_count;
    pass->render.channels = work->channels;
    pass->render.is_noise = work->is_noise;
    return true;
}

/* ---- Values ---- */

bool pass_compose(struct pass *pass, size_t count, const struct affine *maps, size_t map_count,
                  struct error *error)
{
    struct affine *composed =
        check_channel_values(count, error) ? allocate(count, sizeof *composed, error) : NULL;
    if (!composed) {
        return false;
    }
    for (size_t index = 0; index < count; index++) {
        const struct affine first =
            pass->affine ? pass->affine[index % pass->affine_count] : (struct affine){.scale = 1};
        const struct affine second = maps[map_count > 1 ? index : 0];
        double shift = first.shift + second.shift / first.scale;
        double scale = first.scale * second.scale;
        composed[index] = (struct affine){shift, scale, (float)shift, (float)scale};
    }
    free(pass->affine);
    pass->affine = composed;
    pass->affine_count = count;
    pass->deeds |= DEED_MAPS;
    return true;
}

static bool takes_conversion(const struct recipe *recipe, enum dtype dtype)
{
    /* The kernels compute in float32, so going through it on the way to less changes nothing. */
    const struct pass *writer = writer_of(recipe);
    bool is_narrow_float = dtype_is_float(dtype) && dtype != DTYPE_FLOAT64;
    if (writer->deeds & DEED_CONVERTS || writer->kind > PASS_EFFECTS ||
        writer != last_pass(recipe)) {
        return recipe->shape.dtype == DTYPE_FLOAT32 && is_narrow_float;
    }
    return writer->kind == PASS_REMAP || is_narrow_float;
}

bool fuse_conversion(struct recipe *recipe, enum dtype dtype, double factor, int shift,
                     struct error *error)
{
    struct pass *pass = recipe->pass_count && takes_conversion(recipe, dtype)
                            ? writer_of(recipe)
                            : begin_pass(recipe, PASS_REMAP, error);
    if (!pass) {
        return false;
    }
    pass->deeds |= DEED_CONVERTS;
    pass->render.target_type = dtype;
    pass->render.shift = (int8_t)shift;
    recipe->shape.dtype = dtype;
    const struct affine map = {.scale = factor};
    return factor == 1 || pass_compose(pass, MAX(pass->affine_count, 1), &map, 1, error);
}

bool fuse_affine(struct recipe *recipe, const struct affine *maps, size_t count,
                 struct error *error)
{
    struct pass *pass = last_pass(recipe);
    bool takes_it =
        pass && pass->kind <= PASS_EFFECTS && (count == 1 || can_tell_channels(recipe, pass));
    pass = takes_it ? pass : begin_pass(recipe, PASS_REMAP, error);
    if (!pass) {
        return false;
    }
    pass->deeds |= count > 1 ? DEED_TELLS_CHANNELS : 0;
    return pass_compose(pass, MAX(pass->affine_count, count), maps, count, error);
}

/* Whether values leave the pass as they came, but perhaps as float32. */
static bool keeps_values(const struct pass *pass)
{
    const enum dtype source = pass->input.dtype;
    const enum dtype target = pass->render.target_type;
    return pass->kind == PASS_REMAP && !(pass->deeds & (DEED_CLIPS | DEED_MAPS | DEEDS_ON_SHAPE)) &&
           (source == target || (fits_float(source) && target == DTYPE_FLOAT32));
}

bool fuse_clip(struct recipe *recipe, double lowest, double highest, struct error *error)
{
    struct pass *pass = last_pass(recipe);
    pass = pass && keeps_values(pass) ? pass : begin_pass(recipe, PASS_REMAP, error);
    if (pass) {
        pass->deeds |= DEED_CLIPS;
        pass->render.clips = true;
        pass->render.lowest = lowest;
        pass->render.highest = highest;
    }
    return pass != NULL;
}

bool fuse_moments(struct recipe *recipe, enum pass_kind kind, bool per_channel, struct error *error)
{
    struct pass *pass = last_pass(recipe);
    pass = pass && keeps_values(pass) && !pass->step_count ? pass : begin_pass(recipe, kind, error);
    if (!pass) {
        return false;
    }
    pass->kind = kind;
    pass->deeds |= per_channel ? DEED_TELLS_CHANNELS : 0;
    pass->render.pools_channels = !per_channel;
    pass->render.standardizes = kind == PASS_STANDARDIZE;
    /* Padding is no part of a sample's moments. */
    recipe->first_wide = recipe->pass_count - 1;

    struct shape *shape = &recipe->shape;
    if (kind == PASS_MOMENTS) {
        const int64_t channels = per_channel ? shape->sizes[shape->rank - 1] : 1;
        *shape = (struct shape){DTYPE_FLOAT64, 2, {channels, MOMENT_COUNT}};
        pass->deeds |= DEED_CHANGES_CHANNELS | DEED_RESHAPES;
        pass->render.channels = (int32_t)channels;
        pass->render.target_type = DTYPE_FLOAT64;
    }
    return true;
}

/* ---- Shapes ---- */

bool fuse_one_hot(struct recipe *recipe, int32_t classes, struct error *error)
{
    struct shape *shape = &recipe->shape;
    if (shape->rank == SAMPLE_RANK_MAX) {
        return fail(error, ERROR_INVALID, "a sample has at most %d axes", SAMPLE_RANK_MAX);
    }
    if (!recipe->pass_count && may_be_coded(recipe) && !begin_pass(recipe, PASS_REMAP, error)) {
        return false;
    }
    struct pass *pass = begin_pass(recipe, PASS_REMAP, error);
    if (!pass) {
        return false;
    }
    pass->is_image = false;
    pass->rank = 0;
    pass->deeds = DEED_CONVERTS | DEED_CHANGES_CHANNELS;
    pass->render.is_one_hot = true;
    pass->render.channels = classes;
    pass->render.target_type = DTYPE_FLOAT32;
    shape->dtype = DTYPE_FLOAT32;
    shape->rank += !shape->rank || shape->sizes[shape->rank - 1] != 1;
    shape->sizes[shape->rank - 1] = classes;
    return true;
}

void fuse_reshape(struct recipe *recipe, const struct shape *shape)
{
    if (recipe->pass_count) {
        writer_of(recipe)->deeds |= DEED_RESHAPES;
    }
    recipe->shape = *shape;
}

/* Once cropped, a volume that has no axis of channels has the shape of an image that has one. */
static bool is_bare_volume(const struct recipe *recipe)
{
    bool is_bare = recipe->stored.rank == 3 && varying_axes(&recipe->stored) == 3 &&
                   recipe->shape.rank == 3 && recipe->shape.sizes[2] != 1;
    for (size_t index = 0; index < recipe->pass_count; index++) {
        is_bare &= !(recipe->passes[index].deeds & DEEDS_ON_SHAPE);
    }
    return is_bare;
}

static bool check_channels_can_move(const struct recipe *recipe, struct error *error)
{
    if (recipe->shape.rank < 2) {
        return fail(error, ERROR_INVALID, "it takes samples of two or more axes, not of shape %s",
                    shape_text(&recipe->shape).text);
    }
    return !is_bare_volume(recipe) ||
           fail(error, ERROR_INVALID,
                "volumes of shape %s have no axis of channels; after a crop, give them one with "
                "Reshape((depth, height, width, 1))",
                shape_text(&recipe->stored).text);
}

bool fuse_layout(struct recipe *recipe, struct error *error)
{
    const struct shape *shape = &recipe->shape;
    if (recipe->channel_order != CHANNELS_LAST && !check_channels_can_move(recipe, error)) {
        return fail_within(error, "ChannelsFirst");
    }
    /* An image with one channel, or no axis for them, lies the same either way. */
    if (recipe->channel_order != CHANNELS_FIRST || shape->rank < 3 ||
        shape->sizes[shape->rank - 1] == 1) {
        /* A picture needs a pass to be decoded into, or padded in. */
        return recipe->pass_count || !(shape_varies(shape) || recipe->is_unaligned) ||
               append_pass(recipe, error);
    }
    if (!(recipe->pass_count && can_tell_channels(recipe, writer_of(recipe))) &&
        !begin_pass(recipe, PASS_REMAP, error)) {
        return false;
    }
    for (struct pass *pass = writer_of(recipe); pass <= last_pass(recipe); pass++) {
        pass->deeds |= DEED_TELLS_CHANNELS;
        pass->render.channels_first = true;
    }
    return true;
}
