/* The parts of the fuzzer of files. Each may rewrite the bytes, and ends the program at a fault. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void play_jpeg(uint8_t *bytes, size_t size);
void play_image(uint8_t *bytes, size_t size);

/* The bytes are a bundle; see bundle.h. */
void play_dataset(uint8_t *bytes, size_t size);
