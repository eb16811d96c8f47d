/* The daemon's status in Prometheus's text format. */
#pragma once

#include <jansson.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Free the text. It is NULL for want of memory, as the status may be. */
char *prometheus_text(json_t *status);
