#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

enum {
    LINE_SIZE = 2 * ERROR_MESSAGE_SIZE
};

/* systemd names the journal's stream, since the variable is inherited past redirections. */
static bool is_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    char own[48];
    if (!journal || fstat(fileno(stderr), &status) < 0) {
        return false;
    }
    snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)status.st_dev,
             (unsigned long long)status.st_ino);
    return !strcmp(own, journal);
}

__attribute__((format(printf, 3, 0))) static void write_line(int priority, const char *level,
                                                             const char *format, va_list arguments)
{
    char raw[LINE_SIZE];
    char line[LINE_SIZE];
    vsnprintf(raw, sizeof raw, format, arguments);
    text_printable(line, sizeof line, raw);
    if (is_journal()) {
        fprintf(stderr, "<%d>%s\n", priority, line);
    } else {
        fprintf(stderr, "gpufeed: %s%s\n", level, line);
    }
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_INFO, "", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_WARNING, "warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_ERR, "error: ", format, arguments);
    va_end(arguments);
}
