#include "daemon/feed/mixer.h"

#include "base/memory.h"
#include "daemon/feed/transforms/arguments.h"

#include <stdlib.h>

#define ALPHA_MAX 1e6

/* What the mixes must agree on. */
struct labelling {
    const char *field;
    int32_t classes;
};

static bool read_mix(const Gpufeed__Transform *given, struct mix *mix, struct labelling *common,
                     struct error *error)
{
    static const char *const names[ARGUMENTS_MAX] = {"alpha", "num_classes", "labels_getter"};
    const Gpufeed__Argument *getter = argument_find(given, "labels_getter");
    struct labelling own = {getter ? getter->text : "label", common->classes};
    *mix = (struct mix){.cuts = !strcmp(given->name, "CutMix"), .alpha = 1};
    if (!mix->cuts && strcmp(given->name, "MixUp") != 0) {
        return fail(error, ERROR_INVALID, "it is neither MixUp nor CutMix");
    }
    if (!arguments_check(given, names, error) ||
        !argument_numbers(given, "alpha", 1, 1 / ALPHA_MAX, ALPHA_MAX, &mix->alpha, error) ||
        !argument_integers(given, "num_classes", 1, 1, CLASSES_MAX, &own.classes, error)) {
        return false;
    }
    if ((common->field && strcmp(common->field, own.field) != 0) ||
        (common->classes && common->classes != own.classes)) {
        return fail(error, ERROR_INVALID, "its labels and num_classes must be those of the others");
    }
    *common = own;
    return true;
}

static bool is_narrow_float(enum dtype type)
{
    return dtype_is_float(type) && fits_float(type);
}

static bool prepare_labels(struct recipe *labels, int32_t classes, struct error *error)
{
    const struct shape *shape = &labels->shape;
    if (shape->rank > 1 || shape_varies(shape) || (shape->rank && shape->sizes[0] > CLASSES_MAX)) {
        return fail(error, ERROR_INVALID,
                    "labels must be a number or a row of numbers for each sample, not of shape %s",
                    shape_text(shape).text);
    }
    const int64_t length = shape->rank ? shape->sizes[0] : 1;
    if (is_integer(shape->dtype) && length == 1) {
        return classes ? fuse_one_hot(labels, classes, error)
                       : fail(error, ERROR_INVALID, "num_classes must be given");
    }
    if (classes && classes != length) {
        return fail(error, ERROR_INVALID, "num_classes is %d, but labels are %s of shape %s",
                    classes, dtypes[shape->dtype].name, shape_text(shape).text);
    }
    return is_narrow_float(shape->dtype) || fuse_conversion(labels, DTYPE_FLOAT32, 1, 0, error);
}

static bool check_input(const struct mix *mix, const struct recipe *input, struct error *error)
{
    uint64_t bytes = 0;
    if (shape_bytes(&input->shape, 1, &bytes) && bytes > TRANSFORMED_ELEMENTS_MAX) {
        return fail(error, ERROR_INVALID, "it takes samples of up to 1 GiB");
    }
    if (input->leader || recipe_pads(input)) {
        return fail(error, ERROR_INVALID,
                    "it cannot mix masks or padded fields; leave this out with fields=[...]");
    }
    if (mix->cuts) {
        return recipe_has_images(input) ||
               fail(error, ERROR_INVALID, "it takes images, not samples of shape %s",
                    shape_text(&input->shape).text);
    }
    return is_narrow_float(input->shape.dtype) ||
           fail(error, ERROR_INVALID,
                "it takes floats of up to 32 bits, not %s; end the field's transforms with "
                "ToDtype(\"float32\", scale=True)",
                dtypes[input->shape.dtype].name);
}

/* The other fields that have two axes or more, or else those that have one. */
static bool find_inputs(struct mixer *mixer, const struct recipe *recipes, size_t field_count,
                        struct error *error)
{
    mixer->inputs = allocate(field_count, sizeof *mixer->inputs, error);
    for (uint32_t least = 2; mixer->inputs && least && !mixer->input_count; least--) {
        for (size_t field = 0; field < field_count; field++) {
            if (field != mixer->labels && recipes[field].shape.rank >= least) {
                mixer->inputs[mixer->input_count++] = field;
            }
        }
    }
    return mixer->inputs &&
           (mixer->input_count ||
            fail(error, ERROR_INVALID, "mix: there is no field to mix but the labels"));
}

bool mixer_initialize(struct mixer *mixer, const Gpufeed__Feed *request, struct recipe *recipes,
                      size_t field_count, struct error *error)
{
    if (request->n_mix > MIXES_MAX) {
        return fail(error, ERROR_INVALID, "mix has at most %d to choose from", MIXES_MAX);
    }
    struct labelling labelling = {0};
    for (; mixer->count < request->n_mix; mixer->count++) {
        const Gpufeed__Transform *given = request->mix[mixer->count];
        if (!read_mix(given, &mixer->mixes[mixer->count], &labelling, error)) {
            return fail_within(error, "mix: %s", given->name);
        }
    }
    if (!labelling.field) {
        return true;
    }
    while (mixer->labels < field_count &&
           strcmp(recipes[mixer->labels].field, labelling.field) != 0) {
        mixer->labels++;
    }
    if (mixer->labels == field_count) {
        return fail(error, ERROR_INVALID,
                    "mix: the loader has no field '%s'; name the labels with labels_getter",
                    labelling.field);
    }
    if (!prepare_labels(&recipes[mixer->labels], labelling.classes, error)) {
        return fail_within(error, "field '%s': %s", labelling.field, request->mix[0]->name);
    }
    bool is_sound = find_inputs(mixer, recipes, field_count, error);
    for (size_t index = 0; is_sound && index < mixer->count * mixer->input_count; index++) {
        const struct recipe *input = &recipes[mixer->inputs[index / mixer->count]];
        is_sound = check_input(&mixer->mixes[index % mixer->count], input, error) ||
                   fail_within(error, "field '%s': %s", input->field,
                               request->mix[index % mixer->count]->name);
    }
    return is_sound;
}

void mixer_finalize(struct mixer *mixer)
{
    free(mixer->inputs);
}
