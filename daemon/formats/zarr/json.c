/*
 * Python writes more than jansson reads: NaN and Infinity, integers past 2^63, and halves of
 * surrogate pairs in attributes. Those may also be huge. So jansson gets a tidied copy.
 */
#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/source.h"
#include "daemon/formats/zarr/zarr.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define METADATA_BYTES_MAX (256 * MIB)

enum {
    TIDY_BYTES_MAX = 64 * 1024, /* without white space and the unused keys' values */
    SAFE_DIGITS = 18,           /* any integer of so many fits 63 bits */
};

static const char *const unused_keys[] = {
    "\"attributes\"",
    "\"consolidated_metadata\"",
    "\"dimension_names\"",
};

/* A string, a mark of punctuation, or a bare word or number. At the end it has no size. */
struct token {
    const char *text;
    size_t size;
};

struct tidy {
    size_t size; /* past the limit, once something did not fit */
    char text[TIDY_BYTES_MAX];
};

static struct token next_token(const char **cursor)
{
    const char *start = *cursor + strspn(*cursor, " \t\r\n");
    const char *end = start;
    if (*start == '"') {
        end++;
        while (*end && *end != '"') {
            end += end[0] == '\\' && end[1] ? 2 : 1;
        }
        end += *end != '\0';
    } else if (*start) {
        const size_t word = strcspn(start, " \t\r\n\"{}[]:,");
        end += MAX(word, 1);
    }
    *cursor = end;
    return (struct token){start, (size_t)(end - start)};
}

static bool token_is(struct token token, const char *text)
{
    return token.size == strlen(text) && !memcmp(token.text, text, token.size);
}

static int depth_change(struct token token)
{
    return (*token.text == '{' || *token.text == '[') - (*token.text == '}' || *token.text == ']');
}

static bool is_unused_key(struct token token)
{
    for (size_t index = 0; index < COUNT_OF(unused_keys); index++) {
        if (token_is(token, unused_keys[index])) {
            return true;
        }
    }
    return false;
}

static bool needs_quotes(struct token token)
{
    const size_t sign = *token.text == '-';
    const struct token rest = {token.text + sign, token.size - sign};
    return token_is(rest, "NaN") || token_is(rest, "Infinity") ||
           (rest.size > SAFE_DIGITS && strspn(rest.text, "0123456789") == rest.size);
}

static void skip_value(const char **cursor)
{
    int64_t depth = 0;
    do {
        depth += depth_change(next_token(cursor));
    } while (depth > 0 && **cursor);
}

static void put(struct tidy *tidy, const char *text, size_t size)
{
    if (tidy->size + size <= TIDY_BYTES_MAX) {
        memcpy(tidy->text + tidy->size, text, size);
    }
    tidy->size += size;
}

static void tidy_up(const char *cursor, struct tidy *tidy)
{
    int depth = 0;
    struct token before = {"", 0};
    while (*cursor && tidy->size <= TIDY_BYTES_MAX) {
        const struct token token = next_token(&cursor);
        const size_t quotes = needs_quotes(token);
        put(tidy, "\"", quotes);
        put(tidy, token.text, token.size);
        put(tidy, "\"", quotes);
        put(tidy, " ", 1);
        depth += depth_change(token);
        if (depth == 1 && token_is(token, ":") && is_unused_key(before)) {
            skip_value(&cursor);
            put(tidy, "null ", strlen("null "));
        }
        before = token;
    }
}

static json_t *parse(const struct tidy *tidy, struct error *error)
{
    if (tidy->size > TIDY_BYTES_MAX) {
        error_set(error, ERROR_DATA, "it has more than %s of metadata beside its attributes",
                  size_text(TIDY_BYTES_MAX).text);
        return NULL;
    }
    json_error_t cause;
    errno = 0;
    json_t *metadata = json_loadb(tidy->text, tidy->size, JSON_DECODE_ANY, &cause);
    if (json_is_object(metadata)) {
        return metadata;
    }
    if (!metadata && errno == ENOMEM) {
        error_set(error, ERROR_MEMORY, "out of memory");
    } else {
        error_set(error, ERROR_DATA, "the metadata is damaged (%s); replace the file",
                  metadata ? "it is not a JSON object" : cause.text);
    }
    json_decref(metadata);
    return NULL;
}

json_t *zarr_load_json(struct catalog *catalog, size_t file, struct error *error)
{
    size_t size = 0;
    char *text = source_read_file(catalog, file, METADATA_BYTES_MAX, &size, error);
    struct tidy *tidy = text ? allocate(1, sizeof *tidy, error) : NULL;
    json_t *metadata = NULL;
    if (tidy) {
        /* Some editors put a byte-order mark first. */
        tidy_up(strncmp(text, "\xef\xbb\xbf", 3) ? text : text + 3, tidy);
        metadata = parse(tidy, error);
    }
    free(tidy);
    free(text);
    return metadata;
}
