/* A FeatureList with one byte string in each step is two fields: the strings, and their lengths. */
#pragma once

#include "daemon/codecs/codec.h"
#include "daemon/codecs/protobuf.h"

uint64_t string_steps_bytes(struct wire message);

codec codec_step_strings; /* end to end */
codec codec_step_lengths; /* as int64 */
