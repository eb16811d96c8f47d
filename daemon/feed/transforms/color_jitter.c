#include "daemon/feed/transforms/transform.h"

#define FACTOR_MAX 1e6

enum {
    JITTERS = 4
};

struct settings {
    int32_t count;
    enum tint_kind kinds[JITTERS];
    double ranges[JITTERS][2];
};

/* In a random order. */
static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    int32_t waiting[JITTERS] = {0, 1, 2, 3};
    for (int32_t left = settings->count; left; left--) {
        const int32_t place = random_below(random, left);
        const double *range = settings->ranges[waiting[place]];
        canvas_tint(canvas, settings->kinds[waiting[place]],
                    random_between(random, range[0], range[1]));
        waiting[place] = waiting[left - 1];
    }
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    static const struct {
        const char *name;
        enum tint_kind kind;
        double neutral;
        double lowest;
        double highest;
    } jitters[JITTERS] = {
        {"brightness", TINT_BRIGHTNESS, 1, 0, FACTOR_MAX},
        {"contrast", TINT_CONTRAST, 1, 0, FACTOR_MAX},
        {"saturation", TINT_SATURATION, 1, 0, FACTOR_MAX},
        {"hue", TINT_HUE, 0, -0.5, 0.5},
    };
    struct settings settings = {0};
    struct work work = {STEP_TINTS, apply, SETTINGS(settings)};
    for (size_t index = 0; index < JITTERS; index++) {
        const double neutral = jitters[index].neutral;
        double range[2] = {neutral, neutral};
        if (!argument_spread(given, jitters[index].name, neutral, jitters[index].lowest,
                             jitters[index].highest, range, error)) {
            return false;
        }
        if (range[0] != neutral || range[1] != neutral) {
            settings.kinds[settings.count] = jitters[index].kind;
            memcpy(settings.ranges[settings.count++], range, sizeof range);
            work.surveys |= jitters[index].kind == TINT_CONTRAST;
        }
    }
    work.tint_count = settings.count;
    return chain_check_colour(chain, error) &&
           (!settings.count || chain_add_step(chain, &work, error));
}

const struct transform transform_color_jitter = {
    "ColorJitter", ROLE_COLOUR, {"brightness", "contrast", "saturation", "hue"}, add};
