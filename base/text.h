/* File names are any bytes. This keeps them text wherever they are shown. */
#pragma once

#include <stddef.h>

/*
 * Copies `text`, writing control characters and bytes that are not UTF-8 as \xNN. The copy is cut,
 * between characters, to fit `size` bytes.
 */
void text_printable(char *target, size_t size, const char *text);
