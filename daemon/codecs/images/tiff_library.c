#include "daemon/codecs/images/tiff_library.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/images/image.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Before libtiff 4.5 the handlers are the process's, and are not always told the file. */
static _Thread_local struct tiff_file *current;

static __attribute__((format(printf, 2, 0))) void on_error(const char *module, const char *format,
                                                           va_list arguments)
{
    if (current && !*current->fault) {
        vsnprintf(current->fault, sizeof current->fault, format, arguments);
    }
}

/* After these warnings pixels are missing or made up. The others, as of unknown tags, lose none. */
static __attribute__((format(printf, 2, 0))) void on_warning(const char *module, const char *format,
                                                             va_list arguments)
{
    static const char *const losses[] = {
        "premature",           "bad Huffman code",     "bad arithmetic code",  "instead of RST",
        "Improper JPEG strip", "Line length mismatch", "Terminating PackBits", "IO error",
    };
    char text[sizeof current->fault];
    vsnprintf(text, sizeof text, format, arguments);
    for (size_t index = 0; current && index < COUNT_OF(losses); index++) {
        if (strcasestr(text, losses[index])) {
            current->has_lost_data = true;
            memcpy(current->fault, text, sizeof text);
        }
    }
}

static void set_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(on_warning);
}

static tmsize_t on_read(thandle_t context, void *target, tmsize_t size)
{
    struct tiff_file *file = context;
    uint64_t place = MIN(file->place, file->bytes->size);
    uint64_t count = MIN((uint64_t)size, file->bytes->size - place);
    memcpy(target, file->bytes->data + place, count);
    file->place += count;
    return (tmsize_t)count;
}

static tmsize_t on_write(thandle_t context, void *source, tmsize_t size)
{
    return -1;
}

static toff_t on_size(thandle_t context)
{
    return ((const struct tiff_file *)context)->bytes->size;
}

static toff_t on_seek(thandle_t context, toff_t offset, int origin)
{
    struct tiff_file *file = context;
    if (origin != SEEK_SET) {
        offset += origin == SEEK_CUR ? file->place : file->bytes->size;
    }
    file->place = offset;
    return offset;
}

static int on_close(thandle_t context)
{
    return 0;
}

/* With the file mapped, the library holds each length against its size before it allocates. */
static int on_map(thandle_t context, void **data, toff_t *size)
{
    const struct tiff_file *file = context;
    *data = file->bytes->data;
    *size = file->bytes->size;
    return 1;
}

static void on_unmap(thandle_t context, void *data, toff_t size)
{
}

bool tiff_open(struct tiff_file *file, const struct buffer *bytes, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    *file = (struct tiff_file){.bytes = bytes};
    current = file;
    /* "c" leaves a long strip whole, where the library would make a table of its parts. */
    file->handle = TIFFClientOpen("TIFF", "rc", file, on_read, on_write, on_seek, on_close, on_size,
                                  on_map, on_unmap);
    /* A tag with a wrong value is left out and does no harm. One that was cut off may be needed. */
    if (file->handle && !file->has_lost_data) {
        *file->fault = '\0';
    }
    return tiff_check(file, file->handle != NULL, error);
}

void tiff_close(struct tiff_file *file)
{
    if (file->handle) {
        TIFFClose(file->handle);
    }
    current = NULL;
}

bool tiff_check(const struct tiff_file *file, bool succeeded, struct error *error)
{
    if (succeeded && !*file->fault) {
        return true;
    }
    if (strcasestr(file->fault, "out of memory") || strcasestr(file->fault, "No space for")) {
        return fail(error, ERROR_MEMORY, "out of memory while decoding");
    }
    return image_fail_damaged(error, "TIFF", *file->fault ? file->fault : "it cannot be decoded");
}
