/*
 * Changes of colour, a pixel at a time, with torchvision's arithmetic. Pixels are bytes, or floats
 * from 0 to 1. A gray image has its value in all three channels.
 */
#pragma once

#include "kernels/render.h"

enum tint_kind {
    TINT_BRIGHTNESS,
    TINT_SATURATION,
    TINT_HUE,
    TINT_GRAY,
    TINT_POSTERIZE, /* the amount is the levels that are left */
    TINT_SOLARIZE,
    /* These need a survey. */
    TINT_CONTRAST,
    TINT_AUTOCONTRAST,
    TINT_EQUALIZE,
};

struct tint {
    enum tint_kind kind;
    float amount;
};

enum {
    LEVELS = 256
};

/* Of the image as it comes to one tint. Only what that needs is set. */
struct survey {
    float mean_gray;
    struct colour lowest;
    struct colour highest;
    uint8_t equalized[3][LEVELS];
};

KERNEL_INLINE float full_scale(const struct render *render)
{
    return is_integer(render->pixel_type) ? UINT8_MAX : 1;
}

KERNEL_INLINE float settle(const struct render *render, float value)
{
    value = float_within(value, 0, full_scale(render));
    return is_integer(render->pixel_type) ? (float)(int32_t)value : value;
}

KERNEL_INLINE float gray_of(const struct render *render, struct colour colour)
{
    float gray = product(colour.channels[0], 0.2989F) + product(colour.channels[1], 0.587F) +
                 product(colour.channels[2], 0.114F);
    gray = is_integer(render->pixel_type) ? (float)(int32_t)gray : gray;
    return render->source_channels == 1 ? colour.channels[0] : gray;
}

KERNEL_INLINE float blend(const struct render *render, float value, float other, float share)
{
    return settle(render, product(value, share) + product(other, 1 - share));
}

/* Each byte takes an equal share of the floats. */
KERNEL_INLINE float unit_to_byte(float value)
{
    return (float)(int32_t)float_within(product(value, 255.999F), 0, UINT8_MAX);
}

KERNEL_INLINE int32_t level_of(const struct render *render, float value)
{
    /* A NaN has level 0. */
    value = value > 0 ? value : 0;
    return (int32_t)(is_integer(render->pixel_type) ? value : unit_to_byte(value));
}

/* Hue is in sixths of a turn here. Value and saturation stay, so the extremes do. */
KERNEL_INLINE struct colour turn_hue(const struct render *render, struct colour colour, float turns)
{
    const float red = colour.channels[0];
    const float green = colour.channels[1];
    const float blue = colour.channels[2];
    const float highest = red > green ? (red > blue ? red : blue) : (green > blue ? green : blue);
    const float lowest = red < green ? (red < blue ? red : blue) : (green < blue ? green : blue);
    const float range = highest - lowest;
    const float rise =
        highest == red ? green - blue : (highest == green ? blue - red : red - green);
    const float sextant = highest == red ? 0.0F : (highest == green ? 2.0F : 4.0F);
    const float hue = sextant + rise / (range > 0 ? range : 1) + product(turns, 6);
    UNROLL
    for (int32_t channel = 0; channel < 3; channel++) {
        float phase = hue + (float)(11 - 2 * channel);
        phase -= product(6, (float)(int32_t)product(phase, 1.0F / 6));
        float fall = float_within(phase < 2 ? phase : 4 - phase, 0, 1);
        float value = highest - product(range, fall);
        colour.channels[channel] =
            is_integer(render->pixel_type) ? unit_to_byte(product(value, 1.0F / UINT8_MAX)) : value;
    }
    return colour;
}

KERNEL_INLINE float posterize(const struct render *render, float value, float levels)
{
    float span = is_integer(render->pixel_type) ? LEVELS : 1;
    return (float)(int32_t)float_within(value * (levels / span), 0, levels - 1) * (span / levels);
}

KERNEL_INLINE float stretch(const struct render *render, float value, float lowest, float highest)
{
    float step = product(highest - lowest, 1 / full_scale(render));
    return settle(render, highest > lowest ? (value - lowest) / step : value);
}

KERNEL_INLINE float tint_channel(const struct render *render, struct tint tint,
                                 const struct survey *survey, int32_t channel, float value,
                                 float gray)
{
    switch (tint.kind) {
    case TINT_BRIGHTNESS:
        return settle(render, product(value, tint.amount));
    case TINT_SATURATION:
        return blend(render, value, gray, tint.amount);
    case TINT_POSTERIZE:
        return posterize(render, value, tint.amount);
    case TINT_SOLARIZE:
        return value >= product(tint.amount, full_scale(render)) ? full_scale(render) - value
                                                                 : value;
    case TINT_CONTRAST:
        return blend(render, value, survey->mean_gray, tint.amount);
    case TINT_AUTOCONTRAST:
        return stretch(render, value, survey->lowest.channels[channel],
                       survey->highest.channels[channel]);
    case TINT_EQUALIZE:
        return product(survey->equalized[channel][level_of(render, value)],
                       full_scale(render) / UINT8_MAX);
    default:
        return gray;
    }
}

KERNEL_INLINE struct colour apply_tint(const struct render *render, struct tint tint,
                                       const struct survey *survey, struct colour colour)
{
    if (render->source_channels == 1 && (tint.kind == TINT_HUE || tint.kind == TINT_SATURATION)) {
        return colour;
    }
    if (tint.kind == TINT_HUE) {
        return turn_hue(render, colour, tint.amount);
    }
    const float gray = gray_of(render, colour);
    UNROLL
    for (int32_t channel = 0; channel < 3; channel++) {
        colour.channels[channel] =
            tint_channel(render, tint, survey, channel, colour.channels[channel], gray);
    }
    return colour;
}

/* Pillow's table: the levels share out all pixels but those of the highest. */
KERNEL_INLINE void equalize_levels(const uint32_t counts[LEVELS], uint32_t pixels,
                                   uint8_t table[LEVELS])
{
    int32_t highest = LEVELS - 1;
    while (highest && !counts[highest]) {
        highest--;
    }
    const uint32_t step = (pixels - counts[highest]) / (LEVELS - 1);
    uint32_t below = step / 2;
    for (int32_t level = 0; level < LEVELS; level++) {
        table[level] = (uint8_t)(step ? lesser((int32_t)(below / step), LEVELS - 1) : level);
        below += counts[level];
    }
}
