#include "daemon/cli/page.h"

#include "base/size.h"
#include "base/text.h"

#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#define ELLIPSIS "..."

enum {
    TEXT_SIZE = 32 * 1024 /* the longest path fits, with every byte escaped */
};

/* The bytes of the longest beginning of a printable text that fits in `*columns`, which it sets. */
static size_t fit(const char *text, size_t *columns)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t previous = uselocale(utf8);

    size_t bytes = 0;
    size_t used = 0;
    for (size_t end = strlen(text); bytes < end;) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text + bytes, end - bytes, &(mbstate_t){0});
        /* What is newer than the C library is most likely an emoji, and wide. */
        size_t width = wcwidth(character) < 0 ? 2 : (size_t)wcwidth(character);
        if (used + width > *columns) {
            break;
        }
        used += width;
        bytes += length;
    }
    *columns = used;

    uselocale(previous);
    if (utf8) {
        freelocale(utf8);
    }
    return bytes;
}

static size_t columns_of(const char *text)
{
    size_t columns = SIZE_MAX;
    fit(text, &columns);
    return columns;
}

static void put(struct page *page, const char *text, size_t bytes)
{
    fprintf(page->stream, "%.*s\n", (int)bytes, text);
    page->line_count++;
}

__attribute__((format(printf, 2, 0))) static void compose(char text[TEXT_SIZE], const char *format,
                                                          va_list arguments)
{
    char raw[TEXT_SIZE];
    vsnprintf(raw, sizeof raw, format, arguments);
    text_printable(text, TEXT_SIZE, raw);
}

void page_line(struct page *page, const char *format, ...)
{
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    compose(text, format, arguments);
    va_end(arguments);
    put(page, text, fit(text, &(size_t){page->width}));
}

void page_row(struct page *page, const char *name, const char *format, ...)
{
    char head[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    compose(head, format, arguments);
    va_end(arguments);

    char tail[TEXT_SIZE];
    text_printable(tail, sizeof tail, name);
    size_t room = page->width - MIN(columns_of(head), page->width);
    size_t needed = columns_of(tail);
    if (needed <= room) {
        page_line(page, "%s%s", head, tail);
        return;
    }
    /* One more, in case the cut falls within a wide character. */
    size_t excess = needed - room + strlen(ELLIPSIS) + 1;
    page_line(page, "%s" ELLIPSIS "%s", head, tail + fit(tail, &excess));
}

void page_paragraph(struct page *page, const char *format, ...)
{
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    compose(text, format, arguments);
    va_end(arguments);

    for (const char *rest = text; *rest; rest += strspn(rest, " ")) {
        size_t bytes = fit(rest, &(size_t){MAX(page->width, 2)});
        const char *space = rest[bytes] ? memrchr(rest, ' ', bytes + 1) : NULL;
        bytes = space ? (size_t)(space - rest) : bytes;
        put(page, rest, bytes);
        rest += bytes;
    }
}

void page_gap(struct page *page)
{
    put(page, "", 0);
}
