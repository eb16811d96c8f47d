/* Across in one pass, and down in the next. The two steps have the same random choice. */
#include "daemon/feed/transforms/transform.h"

#define SIGMA_MAX 1e4
/* Of the middle tap's weight. Less is lost in a float32 sum. */
#define WEIGHT_MIN 1e-8

struct settings {
    enum reading reading;
    int32_t radius;
    double sigma[2];
};

static void apply(const void *opaque, struct canvas *canvas, struct random *random)
{
    const struct settings *settings = opaque;
    const double sigma = random_between(random, settings->sigma[0], settings->sigma[1]);
    struct blur *blur = &canvas->effects.blur;
    canvas->effects.reading = settings->reading;
    blur->radius = lesser(settings->radius, (int32_t)(sigma * sqrt(-2 * log(WEIGHT_MIN))));
    double weights[BLUR_RADIUS_MAX + 1];
    double sum = 0;
    for (int32_t tap = 0; tap <= blur->radius; tap++) {
        weights[tap] = exp(-0.5 * tap * tap / (sigma * sigma));
        sum += tap ? 2 * weights[tap] : weights[tap];
    }
    for (int32_t tap = 0; tap <= blur->radius; tap++) {
        blur->weights[tap] = (float)(weights[tap] / sum);
    }
}

static bool read_sigma(const Gpufeed__Transform *given, double sigma[2], struct error *error)
{
    if (argument_count(given, "sigma") != 1) {
        return argument_range(given, "sigma", 1 / SIGMA_MAX, SIGMA_MAX, sigma, error);
    }
    bool is_read = argument_numbers(given, "sigma", 1, 1 / SIGMA_MAX, SIGMA_MAX, sigma, error);
    sigma[1] = sigma[0];
    return is_read;
}

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    const size_t count = argument_count(given, "kernel_size") == 2 ? 2 : 1;
    int32_t sizes[2] = {0}; /* across, then down */
    struct settings across = {.reading = READ_BLURRED_ACROSS, .sigma = {0.1, 2}};
    if (!argument_require(given, "kernel_size", error) ||
        !argument_integers(given, "kernel_size", count, 1, 2 * BLUR_RADIUS_MAX + 1, sizes, error) ||
        !read_sigma(given, across.sigma, error) || !chain_check_smooth(chain, error)) {
        return false;
    }
    if (sizes[0] % 2 == 0 || sizes[count - 1] % 2 == 0) {
        return fail(error, ERROR_INVALID, "kernel_size must be odd");
    }
    struct settings down = across;
    across.radius = sizes[0] / 2;
    down.radius = sizes[count - 1] / 2;
    down.reading = READ_BLURRED_DOWN;
    return chain_add_step(chain,
                          &(struct work){STEP_READS, apply, SETTINGS(across), .is_unrounded = true},
                          error) &&
           chain_add_step(chain, &(struct work){STEP_READS, apply, SETTINGS(down)}, error);
}

const struct transform transform_gaussian_blur = {
    "GaussianBlur", ROLE_COLOUR, {"kernel_size", "sigma"}, add};
