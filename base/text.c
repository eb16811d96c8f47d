#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum {
    LAST_CHARACTER = 0x10ffff
};

/* Also those that change the direction of the text around them. */
static bool is_control(wchar_t character)
{
    return iswcntrl((wint_t)character) || character == 0x200e || character == 0x200f ||
           (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* Kept for good, since threads that made and freed their own would share its converter. */
static locale_t utf8;

static void load_locale(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

void text_printable(char *target, size_t size, const char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
    locale_t previous = uselocale(utf8);

    size_t used = 0;
    target[0] = '\0';
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, (size_t)(end - text), &(mbstate_t){0});
        bool is_text = length <= 4 && character <= LAST_CHARACTER && !is_control(character);
        if (used + (is_text ? length : strlen("\\xNN")) >= size) {
            break;
        }
        if (is_text) {
            used += (size_t)snprintf(target + used, size - used, "%.*s", (int)length, text);
            text += length;
        } else {
            used += (size_t)snprintf(target + used, size - used, "\\x%02x", (unsigned char)*text);
            text++;
        }
    }

    uselocale(previous);
}
