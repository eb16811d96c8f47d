/* Lines that fit a width. Whatever is given comes out printable. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct page {
    FILE *stream;
    size_t width; /* in columns */
    size_t line_count;
};

/* The end is cut off if need be. */
void page_line(struct page *page, const char *format, ...) PRINTF_LIKE(2);

/* A line that ends in a name. That loses its beginning, since paths differ at their ends. */
void page_row(struct page *page, const char *name, const char *format, ...) PRINTF_LIKE(3);

/* As many lines as it takes, broken between words. */
void page_paragraph(struct page *page, const char *format, ...) PRINTF_LIKE(2);

void page_gap(struct page *page);
