/* What every public function needs at the boundary. */
#pragma once

#include "base/error.h"

#include <gpufeed.h>

/* The calling thread's, which gf_error_message reads. */
struct error *last_error(void);

static inline gf_status status_of(bool succeeded)
{
    return succeeded ? GF_OK : (gf_status)last_error()->code;
}

/*
 * Copies a caller's options, which may be NULL or of another release, into this release's struct.
 * It fails if they set something that this release does not have.
 */
MUST_CHECK bool options_read(void *options, size_t size, const void *given, struct error *error);

/* protobuf-c has no const, and wants "" where the API has NULL. */
static inline char *wire_text(const char *text)
{
    return (char *)(text ? text : "");
}
