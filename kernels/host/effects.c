/* A row is taken in stretches, and each step runs over a whole stretch, so that it vectorises. */
#include "kernels/effects.h"
#include "kernels/erase.h"
#include "kernels/host/kernels.h"

enum {
    STRETCH_MAX = 256
};

struct stretch {
    struct spot first;
    int32_t count;
    float channels[3][STRETCH_MAX];
};

KERNEL_INLINE struct colour get(const struct stretch *stretch, int32_t index)
{
    return (struct colour){
        {stretch->channels[0][index], stretch->channels[1][index], stretch->channels[2][index]}};
}

KERNEL_INLINE void put(struct stretch *stretch, int32_t index, struct colour colour)
{
    UNROLL
    for (int32_t channel = 0; channel < 3; channel++) {
        stretch->channels[channel][index] = colour.channels[channel];
    }
}

KERNEL_INLINE struct spot spot_in(const struct stretch *stretch, int32_t index)
{
    return (struct spot){stretch->first.x + index, stretch->first.y, stretch->first.channel};
}

/* Copies with constants in them, so that the choices fold away. */
KERNEL_INLINE struct render with_types(struct render render, enum dtype source_type,
                                       enum dtype pixel_type)
{
    render.source_type = source_type;
    render.pixel_type = pixel_type;
    render.source_channels = 3;
    return render;
}

static bool is_rgb_bytes(const struct render *render)
{
    return render->pixel_type == DTYPE_UINT8 && render->source_channels == 3;
}

/* ---- Reading ---- */

KERNEL_INLINE void read_stretch_as(enum reading reading, const struct render render,
                                   const struct render_job job, struct stretch *restrict stretch)
{
    for (int32_t index = 0; index < stretch->count; index++) {
        put(stretch, index, read_as(reading, &render, &job, spot_in(stretch, index)));
    }
}

KERNEL_INLINE void read_stretch_with(const struct render render, const struct render_job *job,
                                     struct stretch *stretch)
{
    const enum reading reading = job->effects->reading;
    if (reading == READ_PLAIN) {
        read_stretch_as(READ_PLAIN, render, *job, stretch);
    } else if (reading == READ_BLURRED_ACROSS) {
        read_stretch_as(READ_BLURRED_ACROSS, render, *job, stretch);
    } else if (reading == READ_BLURRED_DOWN) {
        read_stretch_as(READ_BLURRED_DOWN, render, *job, stretch);
    } else {
        read_stretch_as(reading, render, *job, stretch);
    }
}

VECTORIZED static void read_stretch(const struct render *render, const struct render_job *job,
                                    struct stretch *stretch)
{
    if (!is_rgb_bytes(render)) {
        read_stretch_with(*render, job, stretch);
    } else if (render->source_type == DTYPE_UINT8) {
        read_stretch_with(with_types(*render, DTYPE_UINT8, DTYPE_UINT8), job, stretch);
    } else {
        read_stretch_with(with_types(*render, DTYPE_FLOAT32, DTYPE_UINT8), job, stretch);
    }
}

/* ---- Tinting ---- */

KERNEL_INLINE void tint_stretch_as(enum tint_kind kind, float amount, const struct render render,
                                   const struct survey *restrict survey,
                                   struct stretch *restrict stretch)
{
    const int32_t count = stretch->count;
    for (int32_t index = 0; index < count; index++) {
        put(stretch, index,
            apply_tint(&render, (struct tint){kind, amount}, survey, get(stretch, index)));
    }
}

VECTORIZED static void tint_stretch(const struct render *render, struct tint tint,
                                    const struct survey *survey, struct stretch *stretch)
{
    if (!is_rgb_bytes(render)) {
        tint_stretch_as(tint.kind, tint.amount, *render, survey, stretch);
        return;
    }
    UNROLL
    for (enum tint_kind kind = 0; kind <= TINT_EQUALIZE; kind++) {
        if (kind == tint.kind) {
            tint_stretch_as(kind, tint.amount, with_types(*render, DTYPE_UINT8, DTYPE_UINT8),
                            survey, stretch);
        }
    }
}

/* Makes the stretch that begins at its `first`, as far as so many tints. */
static void make_stretch(const struct render *render, const struct render_job *job, int32_t tints,
                         struct stretch *stretch)
{
    stretch->count = lesser(job->x.size - stretch->first.x, STRETCH_MAX);
    read_stretch(render, job, stretch);
    for (int32_t index = 0; index < tints; index++) {
        tint_stretch(render, job->effects->tints[index], job->survey, stretch);
    }
}

/* To the next stretch of the image, in these channels. */
static void advance(const struct render_job *job, struct spot *first)
{
    first->x += STRETCH_MAX;
    if (first->x >= job->x.size) {
        first->x = 0;
        first->y++;
    }
}

/* ---- Writing ---- */

KERNEL_INLINE void write_stretch_as(enum dtype type, bool channels_first, struct render render,
                                    const struct render_job job,
                                    const struct stretch *restrict stretch)
{
    const struct affine identity = {.narrow_scale = 1};
    struct affine affine[3];
    for (int32_t channel = 0; channel < 3; channel++) {
        affine[channel] = render.affine ? render.affine[channel] : identity;
    }
    render.target_type = type;
    render.channels_first = channels_first;
    render.channels = 3;
    render.affine = affine;
    const struct spot first = stretch->first;
    const int32_t count = stretch->count;
    for (int32_t index = 0; index < count; index++) {
        write_colour(&render, &job, (struct spot){first.x + index, first.y, 0},
                     get(stretch, index));
    }
}

VECTORIZED static void write_stretch(const struct render *render, const struct render_job *job,
                                     const struct stretch *stretch)
{
    static const enum dtype usual[] = {DTYPE_UINT8, DTYPE_BFLOAT16, DTYPE_FLOAT32};
    UNROLL
    for (size_t choice = 0; choice < 2 * sizeof usual / sizeof usual[0]; choice++) {
        if (render->channels == 3 && render->target_type == usual[choice / 2] &&
            render->channels_first == choice % 2) {
            write_stretch_as(usual[choice / 2], choice % 2, *render, *job, stretch);
            return;
        }
    }
    for (int32_t index = 0; index < stretch->count; index++) {
        write_colour(render, job, spot_in(stretch, index), get(stretch, index));
    }
}

/* ---- The kernels ---- */

void host_effects(const struct render *render, const struct render_job *job)
{
    if (!fits_float(render->source_type)) {
        for (int32_t pixel = 0; pixel < job->x.size * job->y.size; pixel++) {
            warp_exactly(render, job, (struct spot){pixel % job->x.size, pixel / job->x.size, 0});
        }
        return;
    }
    struct stretch stretch;
    for (int32_t channel = 0; channel < render->source_channels; channel += 3) {
        for (stretch.first = (struct spot){0, 0, channel}; stretch.first.y < job->y.size;
             advance(job, &stretch.first)) {
            make_stretch(render, job, job->effects->tint_count, &stretch);
            write_stretch(render, job, &stretch);
        }
    }
}

struct findings {
    double grays;
    struct colour lowest;
    struct colour highest;
    uint32_t counts[3][LEVELS];
};

static void survey_stretch(const struct render render, enum tint_kind kind,
                           const struct stretch *stretch, struct findings *restrict findings)
{
    for (int32_t index = 0; kind == TINT_CONTRAST && index < stretch->count; index++) {
        findings->grays += gray_of(&render, get(stretch, index));
    }
    for (int32_t index = 0; kind != TINT_CONTRAST && index < stretch->count; index++) {
        UNROLL
        for (int32_t channel = 0; channel < 3; channel++) {
            const float value = stretch->channels[channel][index];
            float *lowest = &findings->lowest.channels[channel];
            float *highest = &findings->highest.channels[channel];
            *lowest = value < *lowest ? value : *lowest;
            *highest = value > *highest ? value : *highest;
            findings->counts[channel][level_of(&render, value)]++;
        }
    }
}

void host_survey(const struct render *render, const struct render_job *job)
{
    const int32_t surveyed = job->effects->surveyed;
    if (surveyed == NO_SURVEY) {
        return;
    }
    struct findings findings = {.lowest = {{INFINITY, INFINITY, INFINITY}},
                                .highest = {{-INFINITY, -INFINITY, -INFINITY}}};
    struct stretch stretch;
    for (stretch.first = (struct spot){0}; stretch.first.y < job->y.size;
         advance(job, &stretch.first)) {
        make_stretch(render, job, surveyed, &stretch);
        survey_stretch(*render, job->effects->tints[surveyed].kind, &stretch, &findings);
    }
    const uint32_t pixels = (uint32_t)(job->x.size * job->y.size);
    job->survey->mean_gray = (float)(findings.grays / pixels);
    job->survey->lowest = findings.lowest;
    job->survey->highest = findings.highest;
    for (int32_t channel = 0; job->effects->tints[surveyed].kind == TINT_EQUALIZE && channel < 3;
         channel++) {
        equalize_levels(findings.counts[channel], pixels, job->survey->equalized[channel]);
    }
}

void host_erase(const struct render *render, const struct render_job *job)
{
    for (int32_t index = 0; index < erased_elements(render, job); index++) {
        erase_element(render, job, index);
    }
}
