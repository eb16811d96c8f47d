/* TensorFlow's files of records. */
#pragma once

#include "daemon/formats/table.h"

extern const struct format format_tfrecord;

/* Whether the head is that of a record. Some lengths look like gzip's magic. */
bool tfrecord_is_plain(const struct source *source);
