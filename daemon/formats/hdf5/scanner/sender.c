/* All that the scanner says, failures too. */
#include "daemon/formats/hdf5/scanner/main.h"
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *scanner_subject = "/";

static void write_all(const void *data, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t count = write(SCANNER_PIPE, (const char *)data + done, bytes - done);
        if (count < 0) {
            _exit(EXIT_FAILURE);
        }
        done += (uint64_t)count;
    }
}

static void send_frame(enum error_code failure, const void *data, uint64_t bytes)
{
    const struct hdf5_frame frame = {failure, bytes};
    write_all(&frame, sizeof frame);
    write_all(data, bytes);
}

void scanner_send(const void *data, uint64_t bytes)
{
    if (bytes > 0) {
        send_frame(ERROR_NONE, data, bytes);
    }
}

void scanner_send_number(uint64_t number)
{
    scanner_send(&number, sizeof number);
}

void scanner_send_array(enum hdf5_record record, const struct hdf5_array *array,
                        const struct hdf5_member *members)
{
    scanner_send_number(record);
    scanner_send(array, sizeof *array);
    scanner_send(members, array->member_count * sizeof *members);
}

void scanner_send_problem(const char *name, const char *format, ...)
{
    struct hdf5_array array = {.member_count = 1};
    struct hdf5_member member = {0};
    snprintf(array.name, sizeof array.name, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(member.problem, sizeof member.problem, format, arguments);
    va_end(arguments);
    scanner_send_array(RECORD_UNSERVED, &array, &member);
}

void scanner_quit(enum error_code code, const char *format, ...)
{
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    send_frame(code, message, strlen(message));
    _exit(EXIT_FAILURE);
}

void scanner_quit_damaged(const char *cause)
{
    scanner_quit(ERROR_DATA, "it is damaged at '%.200s' (%s); replace the file", scanner_subject,
                 cause);
}

static char innermost[200];

static herr_t note_innermost(unsigned depth, const H5E_error2_t *entry, void *unused)
{
    if (depth == 0 && entry->desc) {
        snprintf(innermost, sizeof innermost, "%s", entry->desc);
    }
    return 0;
}

const char *scanner_cause(void)
{
    snprintf(innermost, sizeof innermost, "libhdf5 gives no cause");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_innermost, NULL);
    return innermost;
}

int64_t checked(int64_t result)
{
    if (result < 0) {
        scanner_quit_damaged(scanner_cause());
    }
    return result;
}

void *scanner_allocate(uint64_t count, size_t size)
{
    void *memory = calloc(MAX(count, 1), size);
    if (!memory) {
        scanner_quit(ERROR_SYSTEM, "there is no memory to decode '%.200s'", scanner_subject);
    }
    return memory;
}
