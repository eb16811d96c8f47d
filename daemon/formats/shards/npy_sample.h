/* An npy file that is one sample. Each has its own order, and may have its own type and shape. */
#pragma once

#include "daemon/codecs/codec.h"

struct npy_sample {
    struct shape shape;
    bool is_fortran;
    bool is_big_endian;
    uint64_t offset; /* of the elements */
    uint64_t bytes;
};

/* `head` is the beginning of a file of `file_bytes`. */
MUST_CHECK bool npy_sample_parse(const uint8_t *head, uint64_t head_size, uint64_t file_bytes,
                                 struct npy_sample *sample, struct error *error);

codec codec_npy_sample;
