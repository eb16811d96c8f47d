/* tf.Example and tf.SequenceExample. The first is a second that has only its context. */
#pragma once

#include "daemon/codecs/protobuf.h"
#include "daemon/formats/shards/collector.h"

#define EXAMPLE_LISTS_PREFIX "feature_lists/"
#define EXAMPLE_LENGTHS_PREFIX "string_lengths/" /* before the whole name of a list of strings */

#define EXAMPLE_KINDS_DIFFER "is not of one type in all records"
#define EXAMPLE_STEPS_DIFFER "has steps that differ in length"

/*
 * Collects a record's features as the next sample. `place` is where the record can be read later.
 */
MUST_CHECK bool example_collect(struct collector *collector, struct wire record,
                                struct extent place, struct error *error);
