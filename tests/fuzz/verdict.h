/* What must hold of any decoding, beside what the sanitizers see. */
#pragma once

#include "daemon/codecs/codec.h"
#include "daemon/codecs/varying.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

/* The cache copies as many bytes as the shape says, whatever the codec made. */
static inline void check_decoded(const struct shape *field, const struct payload *decoded)
{
    if (decoded->picture.form == PICTURE_INDEXED_JPEG) {
        return;
    }
    const struct shape shape =
        shape_varies(field) ? shape_of_picture(field, &decoded->picture) : *field;
    uint64_t bytes = 0;
    const bool is_measured = shape_bytes(&shape, decoded->rows, &bytes);
    assert(is_measured && bytes == decoded->buffer.size);
}

/*
 * The error must have been zeroed before the call. Seeds are played with GPUFEED_FUZZ_SOUND, since
 * one that is refused would leave the fuzzer at the door with nobody the wiser.
 */
static inline void check_refusal(const struct error *refusal)
{
    assert(refusal->code != ERROR_NONE && refusal->message[0]);
    if (getenv("GPUFEED_FUZZ_SOUND")) {
        fprintf(stderr, "refused: %s\n", refusal->message);
        abort();
    }
}
