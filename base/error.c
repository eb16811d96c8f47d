#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static enum error_code code_for(int number)
{
    switch (number) {
    case ENOENT:
    case ENOTDIR:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERROR_PERMISSION;
    case ENOMEM:
        return ERROR_MEMORY;
    default:
        return ERROR_SYSTEM;
    }
}

void error_set(struct error *error, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code;
}

void error_set_system(struct error *error, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code_for(number);

    char description[128];
    error_append(error, ": %s", strerror_r(number, description, sizeof description));
}

void error_prefix(struct error *error, const char *format, ...)
{
    const struct error cause = *error;

    va_list arguments;
    va_start(arguments, format);
    /* However long a path is, leave room for the cause. */
    vsnprintf(error->message, sizeof error->message / 2, format, arguments);
    va_end(arguments);
    error_append(error, ": %s", cause.message);
}

void error_append(struct error *error, const char *format, ...)
{
    size_t length = strlen(error->message);

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}
