#include "daemon/feed/canvas.h"

/* So that rounding does not add a row of nothing to an expanded image. */
#define CORNER_TOLERANCE 1e-4

/* From a place in the output to one in the source, each counted from its middle. */
struct matrix {
    double rows[2][3];
};

void canvas_tint(struct canvas *canvas, enum tint_kind kind, double amount)
{
    struct effects *effects = &canvas->effects;
    if (kind >= TINT_CONTRAST) {
        effects->surveyed = effects->tint_count;
    }
    effects->tints[effects->tint_count++] = (struct tint){kind, (float)amount};
}

static double radians(double degrees)
{
    return degrees * M_PI / 180;
}

/* Undoes, in turn: the shift, the turn and the scale, the shear down, and the shear across. */
static struct matrix invert(const struct motion *motion, const double sides[2])
{
    const double cosine = cos(radians(motion->angle)) / motion->scale;
    const double sine = sin(radians(motion->angle)) / motion->scale;
    struct matrix matrix = {{{cosine, sine}, {-sine, cosine}}};
    for (int column = 0; column < 2; column++) {
        matrix.rows[1][column] += tan(radians(motion->shear[1])) * matrix.rows[0][column];
        matrix.rows[0][column] += tan(radians(motion->shear[0])) * matrix.rows[1][column];
    }
    for (int way = 0; way < 2; way++) {
        const double centre = motion->has_centre ? motion->centre[way] - sides[way] / 2 : 0;
        matrix.rows[way][2] += centre;
        for (int row = 0; row < 2; row++) {
            matrix.rows[row][2] -= matrix.rows[row][way] * (centre + motion->shift[way]);
        }
    }
    return matrix;
}

/* The whole pixels that the corners span one way. A quarter turn only swaps the sides. */
static int32_t expand(const struct motion *motion, const double row[3], const double sides[2],
                      int way)
{
    const double span = fabs(row[0]) * sides[0] + fabs(row[1]) * sides[1];
    const double middle = sides[way] / 2 + row[2];
    const double size = !motion->has_centre && fmod(motion->angle, 90) == 0
                            ? nearbyint(span)
                            : ceil(middle + span / 2 - CORNER_TOLERANCE) -
                                  floor(middle - span / 2 + CORNER_TOLERANCE);
    return (int32_t)fmin(size, TRANSFORMED_ELEMENTS_MAX);
}

void canvas_warp(struct canvas *canvas, const struct motion *motion)
{
    struct axis *const axes[2] = {&canvas->axes[AXIS_X], &canvas->axes[AXIS_Y]};
    const double sides[2] = {axes[0]->length, axes[1]->length};
    const struct matrix matrix = invert(motion, sides);
    for (int way = 0; motion->expands && way < 2; way++) {
        axes[way]->size = expand(motion, matrix.rows[way], sides, way);
    }

    struct warp *warp = &canvas->effects.warp;
    canvas->effects.reading = READ_WARPED;
    warp->interpolation = motion->interpolation;
    for (int way = 0; way < 2; way++) {
        const double *row = matrix.rows[way];
        const double middle = row[0] * (axes[0]->size - 1) + row[1] * (axes[1]->size - 1);
        float *weights = way ? warp->down : warp->across;
        weights[0] = (float)row[0];
        weights[1] = (float)row[1];
        weights[2] = (float)(row[2] + (sides[way] - 1 - middle) / 2);
    }
}
