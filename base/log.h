/* One line on standard error for each event. Any thread may log. */
#pragma once

#include "base/error.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);
