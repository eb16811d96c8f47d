/*
 * The byte strings of a Feature, or of a FeatureList with one in each step, are two fields: the
 * strings end to end, and their lengths as int64.
 */
#pragma once

#include "daemon/codecs/codec.h"
#include "daemon/codecs/protobuf.h"

uint64_t strings_bytes(struct wire message, bool has_steps);

codec codec_listed_strings;
codec codec_listed_lengths;
codec codec_step_strings;
codec codec_step_lengths;
