#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    LINE_SIZE = 2 * ERROR_MESSAGE_SIZE
};

__attribute__((format(printf, 2, 0))) static void write_line(const char *level, const char *format,
                                                             va_list arguments)
{
    char raw[LINE_SIZE];
    char line[LINE_SIZE];
    vsnprintf(raw, sizeof raw, format, arguments);
    text_printable(line, sizeof line, raw);
    fprintf(stderr, "gpufeed: %s%s\n", level, line);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("error: ", format, arguments);
    va_end(arguments);
}
