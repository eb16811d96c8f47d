/* Passes over a JPEG's blocks, checking every code, several codes at a look. */
#pragma once

#include "kernels/host/jpeg_bits.h"

struct jpeg_skipper {
    const struct jpeg_tables *tables;
    struct jpeg_lookup lookup;
    uint16_t strides[2][JPEG_WINDOW_SIZE]; /* for each AC table */
};

void jpeg_skipper_initialize(struct jpeg_skipper *skipper, const struct jpeg_tables *tables);

/* Keeps the DC predictors. False if the MCUs are not strictly by the standard. */
bool jpeg_skip_mcus(const struct jpeg_skipper *skipper, const struct picture *picture,
                    int32_t count, struct jpeg_reader *reader, int16_t predictors[3]);
