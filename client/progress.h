/* From the daemon's word of a long wait to the caller's callback. */
#pragma once

#include "proto/gpufeed.pb-c.h"

#include <gpufeed.h>

typedef void progress_callback(void *context, const gf_progress *progress);

void progress_report(const Gpufeed__Progress *message, progress_callback *callback, void *context);
