/* TensorFlow's Feature message, which is a list of one kind, and FeatureList, a list of those. */
#pragma once

#include "daemon/codecs/codec.h"
#include "daemon/codecs/protobuf.h"

/* The numbers are those of Feature's fields. */
enum feature_kind {
    FEATURE_UNSET,
    FEATURE_BYTES,
    FEATURE_FLOATS,
    FEATURE_INTEGERS,
};

struct feature {
    enum feature_kind kind;
    uint64_t count;     /* of a Feature's values, or of each step's */
    uint64_t steps;     /* of a FeatureList */
    bool is_ragged;     /* its steps differ in count or kind */
    struct wire string; /* the last of a Feature's */
};

static inline enum dtype feature_dtype(enum feature_kind kind)
{
    return kind == FEATURE_FLOATS     ? DTYPE_FLOAT32
           : kind == FEATURE_INTEGERS ? DTYPE_INT64
                                      : DTYPE_UINT8;
}

/*
 * Both are false if the message is malformed. `numbers` is NULL, or has room for as many as a call
 * with NULL has found in a message that is not ragged.
 */
MUST_CHECK bool feature_read(struct wire message, struct feature *feature, uint8_t *numbers);
MUST_CHECK bool feature_read_list(struct wire message, struct feature *feature, uint8_t *numbers);

/* They give the numbers of one such message. */
codec codec_feature;
codec codec_feature_list;
