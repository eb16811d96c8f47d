/* These set checksums right, which would otherwise stop nearly every input at the door. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Every PNG among the bytes. */
void mend_pngs(uint8_t *bytes, size_t size);

void mend_tar(uint8_t *bytes, size_t size);
void mend_tfrecord(uint8_t *bytes, size_t size);

/* The directory's checksums of the members that are not compressed. */
void mend_zip(uint8_t *bytes, size_t size);
