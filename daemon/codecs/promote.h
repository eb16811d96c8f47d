/* Gives files of different types one type, as numpy.concatenate would. */
#pragma once

#include "daemon/codecs/codec.h"

/* Makes `*common` hold the values of `other` too. False if no type is certain to. */
MUST_CHECK bool dtype_promote(enum dtype *common, enum dtype other);

/* Replaces the buffer's elements with those of another real type, as a cast would. */
MUST_CHECK bool buffer_promote(struct buffer *buffer, enum dtype from, enum dtype to,
                               struct error *error);
