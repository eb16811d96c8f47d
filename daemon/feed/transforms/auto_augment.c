/* RandAugment and TrivialAugmentWide: the same operations, with other ranges. */
#include "daemon/feed/transforms/transform.h"

enum {
    BINS_MAX = 1 << 16,
    ANY_BIN = -1,
};

enum operation {
    OPERATION_IDENTITY,
    OPERATION_SHEAR_X,
    OPERATION_SHEAR_Y,
    OPERATION_TRANSLATE_X,
    OPERATION_TRANSLATE_Y,
    OPERATION_ROTATE,
    /* A mask passes these over. */
    OPERATION_BRIGHTNESS,
    OPERATION_SATURATION,
    OPERATION_CONTRAST,
    OPERATION_SHARPNESS,
    OPERATION_POSTERIZE,
    OPERATION_SOLARIZE,
    OPERATION_AUTOCONTRAST,
    OPERATION_EQUALIZE,
    OPERATION_COUNT,
};

/* Each operation at its strongest. */
struct ranges {
    double shear;
    double shift_pixels;
    double shift_share; /* of the side */
    double degrees;
    double change; /* of a factor, from 1 */
    double lost_bits;
};

static const struct ranges usual = {
    .shear = 0.3, .shift_share = 150.0 / 331, .degrees = 30, .change = 0.9, .lost_bits = 4};
static const struct ranges wide = {
    .shear = 0.99, .shift_pixels = 32, .degrees = 135, .change = 0.99, .lost_bits = 6};

struct settings {
    const struct ranges *ranges;
    int32_t bins;
    int32_t bin;
    uint64_t turn; /* among the transform's operations */
    enum interpolation interpolation;
    bool is_mask;
};

/* `strength` is from -1 to 1. */
static void move(const struct settings *settings, enum operation operation, double strength,
                 struct canvas *canvas)
{
    const struct ranges *ranges = settings->ranges;
    struct motion motion = {.scale = 1, .interpolation = settings->interpolation};
    if (operation == OPERATION_ROTATE) {
        motion.angle = -strength * ranges->degrees;
    } else if (operation <= OPERATION_SHEAR_Y) {
        /* About the top left corner. */
        motion.has_centre = true;
        motion.shear[operation == OPERATION_SHEAR_Y] = atan(strength * ranges->shear) * 180 / M_PI;
    } else {
        const bool is_down = operation == OPERATION_TRANSLATE_Y;
        const int32_t side = canvas->axes[is_down ? AXIS_Y : AXIS_X].size;
        motion.shift[is_down] =
            trunc(strength * (ranges->shift_pixels + ranges->shift_share * side));
    }
    canvas_warp(canvas, &motion);
}

static void recolour(const struct ranges *ranges, enum operation operation, double strength,
                     struct canvas *canvas)
{
    const double factor = 1 + strength * ranges->change;
    switch (operation) {
    case OPERATION_BRIGHTNESS:
        canvas_tint(canvas, TINT_BRIGHTNESS, factor);
        break;
    case OPERATION_SATURATION:
        canvas_tint(canvas, TINT_SATURATION, factor);
        break;
    case OPERATION_CONTRAST:
        canvas_tint(canvas, TINT_CONTRAST, factor);
        break;
    case OPERATION_SHARPNESS:
        canvas->effects.reading = READ_SHARPENED;
        canvas->effects.sharpness = (float)factor;
        break;
    case OPERATION_POSTERIZE:
        canvas_tint(canvas, TINT_POSTERIZE,
                    exp2(nearbyint(8 - fabs(strength) * ranges->lost_bits)));
        break;
    case OPERATION_SOLARIZE:
        canvas_tint(canvas, TINT_SOLARIZE, 1 - fabs(strength));
        break;
    default:
        canvas_tint(canvas, operation == OPERATION_EQUALIZE ? TINT_EQUALIZE : TINT_AUTOCONTRAST, 0);
        break;
    }
}

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    random->key = mix_in(random->key, settings->turn);
    const enum operation operation = (enum operation)random_below(random, OPERATION_COUNT);
    const int32_t bin =
        settings->bin == ANY_BIN ? random_below(random, settings->bins) : settings->bin;
    const double strength = (random_chance(random, 0.5) ? -bin : bin) / (settings->bins - 1.0);
    if (operation >= OPERATION_BRIGHTNESS && !settings->is_mask) {
        recolour(settings->ranges, operation, strength, canvas);
    } else if (operation != OPERATION_IDENTITY && operation < OPERATION_BRIGHTNESS) {
        move(settings, operation, strength, canvas);
    }
}

static bool add_operations(struct chain *chain, const Gpufeed__Transform *given,
                           struct settings settings, int32_t count, struct error *error)
{
    settings.bins = 31;
    settings.interpolation = INTERPOLATE_NEAREST;
    settings.is_mask = chain->is_mask;
    struct work work = {STEP_READS, apply, SETTINGS(settings), .tint_count = 1,
                        .surveys = !chain->is_mask};
    if ((!chain->is_mask && !chain_check_colour(chain, error)) ||
        !argument_integers(given, "num_magnitude_bins", 1, 2, BINS_MAX, &settings.bins, error) ||
        !argument_integers(given, "magnitude", 1, 0, settings.bins - 1, &settings.bin, error) ||
        !argument_filter(chain, given, &settings.interpolation, error) ||
        !argument_fill(chain, given, "fill", 2, &work.fill, error)) {
        return false;
    }
    if (settings.bin >= settings.bins) {
        return fail(error, ERROR_INVALID, "magnitude must be less than num_magnitude_bins");
    }
    for (; settings.turn < (uint64_t)count; settings.turn++) {
        if (!chain_add_step(chain, &work, error)) {
            return false;
        }
    }
    return true;
}

static bool add_usual(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    int32_t count = 2;
    return argument_integers(given, "num_ops", 1, 0, PASSES_MAX, &count, error) &&
           add_operations(chain, given, (struct settings){.ranges = &usual, .bin = 9}, count,
                          error);
}

static bool add_wide(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    return add_operations(chain, given, (struct settings){.ranges = &wide, .bin = ANY_BIN}, 1,
                          error);
}

const struct transform transform_rand_augment = {
    "RandAugment",
    ROLE_GEOMETRY,
    {"num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill"},
    add_usual};

const struct transform transform_trivial_augment_wide = {
    "TrivialAugmentWide", ROLE_GEOMETRY, {"num_magnitude_bins", "interpolation", "fill"}, add_wide};
