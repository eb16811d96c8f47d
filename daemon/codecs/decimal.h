/* An integer that is written out, as WebDataset's labels are. */
#pragma once

#include "daemon/codecs/codec.h"

/* False unless the text is one int64, with nothing but white space around it. */
MUST_CHECK bool decimal_parse(const uint8_t *text, uint64_t size, int64_t *number);

codec codec_decimal;
