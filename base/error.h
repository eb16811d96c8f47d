/*
 * The one error convention. A function that can fail returns false or NULL and fills the caller's
 * `struct error`. A message names the thing, the cause and, where there is one, the way out.
 */
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* The numbers are those of the protocol and of <gpufeed.h>. */
enum error_code {
    ERROR_NONE = 0,
    ERROR_INVALID = 1,
    ERROR_NOT_FOUND = 2,
    ERROR_PERMISSION = 3,
    ERROR_DATA = 4,
    ERROR_MEMORY = 5,
    ERROR_EXISTS = 6,
    ERROR_DEVICE = 7,
    ERROR_CONNECTION = 8,
    ERROR_VERSION = 9,
    ERROR_SYSTEM = 10,
    ERROR_INTERRUPTED = 11,
    ERROR_HELD = 12,
    ERROR_NO_VIEW = 13,
    ERROR_BUSY = 14,
};

enum {
    ERROR_MESSAGE_SIZE = 1024
};

struct error {
    enum error_code code;
    char message[ERROR_MESSAGE_SIZE];
};

void error_set(struct error *error, enum error_code code, const char *format, ...) PRINTF_LIKE(3);

/* Takes the code from the errno value `number`, and appends ": " and its description. */
void error_set_system(struct error *error, int number, const char *format, ...) PRINTF_LIKE(3);

/* Puts the text and ": " before the message, to name what a lower layer could not. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Adds the text to the end of the message. */
void error_append(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* For `return fail(...)`. They are macros so that compilers and analysers see the false. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_system(...) (error_set_system(__VA_ARGS__), false)
#define fail_within(...) (error_prefix(__VA_ARGS__), false)
