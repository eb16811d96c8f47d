/* Packs rows of a tensor with any strides into C order, between any two devices, with no kernel. */
#pragma once

#include "client/api.h"

/* Waits for the copy, but not for work that is still writing the source. */
MUST_CHECK bool strided_copy(void *target, int target_device, const gf_tensor *source,
                             size_t element_bytes, uint64_t first_row, uint64_t rows,
                             struct error *error);
