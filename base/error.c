#include "base/error.h"

#include <errno.h>
#include <limits.h>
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
    case EMFILE:
    case ENFILE:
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

    char prefix[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);

    /* However long a path is, keep both its ends and leave room for the cause. */
    const int end_length = ERROR_MESSAGE_SIZE / 4;
    size_t length = strlen(prefix);
    if (length > 2 * (size_t)end_length) {
        error_set(error, cause.code, "%.*s...%s: %s", end_length, prefix,
                  prefix + length - end_length, cause.message);
    } else {
        error_set(error, cause.code, "%s: %s", prefix, cause.message);
    }
}

void error_append(struct error *error, const char *format, ...)
{
    size_t length = strlen(error->message);

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}
