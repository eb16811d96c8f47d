#include "daemon/feed/transforms/cut.h"

#define TOO_SMALL "is smaller than the crop; pass pad_if_needed=True, or put Resize first"

struct settings {
    struct cut cut;
    bool pads;
    bool pads_if_needed;
    double foreground; /* the chance that it seeks a landmark */
};

static int32_t shortfall(const struct cut *cut, const struct canvas *canvas, uint32_t axis)
{
    int32_t padded = cut->before[axis] + canvas->axes[axis].size + cut->after[axis];
    return cut->has_axis[axis] ? greater(cut->sizes[axis] - padded, 0) : 0;
}

/* The landmark falls in the middle half of the crop, as far as the sample's ends allow. */
static int32_t offset_around(int32_t place, int32_t size, int32_t last, struct random *random)
{
    return within(place - size / 4 - random_below(random, size - size / 4 * 2), 0, last);
}

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    const struct cut *cut = &settings->cut;
    for (uint32_t axis = 0; !settings->pads_if_needed && axis < cut->rank; axis++) {
        if (shortfall(cut, canvas, axis)) {
            canvas->problem = TOO_SMALL;
            return;
        }
    }
    const bool seeks = random_chance(random, settings->foreground) && canvas->landmark.is_found;
    for (uint32_t axis = 0; axis < cut->rank; axis++) {
        if (!cut->has_axis[axis]) {
            continue;
        }
        /* As in torchvision, both ends get all that is lacking. */
        const int32_t lacking = shortfall(cut, canvas, axis);
        const int32_t before = cut->before[axis] + lacking;
        if (settings->pads) {
            axis_pad(&canvas->axes[axis], before, cut->after[axis] + lacking, cut->border);
        }
        const int32_t size = cut->sizes[axis];
        const int32_t last = canvas->axes[axis].size - size;
        const int32_t offset =
            seeks ? offset_around(before + canvas->landmark.place[axis], size, last, random)
                  : random_below(random, last + 1);
        axis_crop(&canvas->axes[axis], offset, size);
    }
}

static bool add_crop(struct chain *chain, const Gpufeed__Transform *given, double foreground,
                     struct error *error)
{
    struct recipe *recipe = chain->recipe;
    struct settings settings = {.foreground = foreground};
    struct cut *cut = &settings.cut;
    struct work work = {STEP_CROPS, apply, SETTINGS(settings)};
    if (!cut_read_sizes(chain, given, cut, error) ||
        !cut_read_padding(chain, given, cut, &work, error) ||
        !argument_flag(given, "pad_if_needed", &settings.pads_if_needed, error)) {
        return false;
    }
    if (!settings.pads_if_needed && cut_must_overhang(cut, &recipe->shape)) {
        return fail(error, ERROR_INVALID, "a sample of shape %s " TOO_SMALL,
                    shape_text(&recipe->shape).text);
    }
    const bool may_overhang = cut_may_overhang(cut, &recipe->shape);
    recipe->may_refuse |= may_overhang && !settings.pads_if_needed;
    settings.pads = may_overhang && settings.pads_if_needed;
    for (uint32_t axis = 0; axis < cut->rank; axis++) {
        settings.pads |= cut->before[axis] || cut->after[axis];
    }
    work.kind = settings.pads ? STEP_PADS : STEP_CROPS;
    return cut_add(chain, cut, work, error);
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    return add_crop(chain, given, 0, error);
}

static bool add_biased(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    double probability = 0.5;
    struct shape as_stored = recipe->shape;
    as_stored.dtype = recipe->stored.dtype;
    if (chain->has_moved || !shape_equal(&as_stored, &recipe->stored)) {
        return fail(error, ERROR_INVALID,
                    "it looks at the mask as that is stored, so it must come before other "
                    "changes of geometry");
    }
    recipe->wants_landmarks = true;
    return argument_numbers(given, "p", 1, 0, 1, &probability, error) &&
           add_crop(chain, given, probability, error);
}

const struct transform transform_random_crop = {
    "RandomCrop",
    ROLE_GEOMETRY,
    {"size", "padding", "pad_if_needed", "fill", "padding_mode", "axes"},
    add};

const struct transform transform_random_foreground_crop = {
    "RandomForegroundCrop",
    ROLE_GEOMETRY,
    {"size", "p", "pad_if_needed", "fill", "padding_mode", "axes"},
    add_biased};
