/* The decoders behind codec_image, one for each kind of image file. */
#pragma once

#include "daemon/codecs/codec.h"

/* Replaces the file in the payload's buffer with its cached form, and sets the picture. */
typedef bool image_decoder(struct payload *payload, struct error *error);

image_decoder image_from_jpeg;
