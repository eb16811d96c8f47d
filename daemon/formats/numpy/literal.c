#include "daemon/formats/numpy/literal.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    LAST_CHARACTER = 0x10ffff
};

struct parser {
    const char *source;
    const char *next;
    bool is_utf8;
    struct error *error;
};

static bool reject(const struct parser *parser)
{
    return fail(parser->error, ERROR_DATA, "the header is damaged at its character %td",
                parser->next - parser->source + 1);
}

static void skip_space(struct parser *parser)
{
    parser->next += strspn(parser->next, " \t\r\n");
}

static bool accept(struct parser *parser, const char *token)
{
    skip_space(parser);
    if (strncmp(parser->next, token, strlen(token)) != 0) {
        return false;
    }
    parser->next += strlen(token);
    return true;
}

static char *put_utf8(char *target, uint32_t character)
{
    static const uint8_t lead_marks[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *target++ = (char)(lead_marks[trailing] | character >> (6 * trailing));
    while (trailing-- > 0) {
        *target++ = (char)(0x80 | (character >> (6 * trailing) & 0x3f));
    }
    return target;
}

/* The character that exactly `count` hexadecimal digits give, or 0. */
static uint32_t parse_hexadecimal(struct parser *parser, size_t count)
{
    char digits[sizeof "0010ffff"] = "";
    for (size_t index = 0; index < count; index++) {
        if (!isxdigit((unsigned char)*parser->next)) {
            return 0;
        }
        digits[index] = *parser->next++;
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* The character meant by what follows a backslash, or 0 if repr() would not write that. */
static uint32_t parse_escape(struct parser *parser)
{
    const char letter = *parser->next++;
    switch (letter) {
    case '\\':
    case '\'':
    case '"':
        return (uint32_t)letter;
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case 't':
        return '\t';
    case 'x':
        return parse_hexadecimal(parser, 2);
    case 'u':
        return parse_hexadecimal(parser, 4);
    case 'U':
        return parse_hexadecimal(parser, 8);
    default:
        return 0;
    }
}

static bool parse_text(struct parser *parser, struct literal *literal, char quote)
{
    const char *end = parser->next;
    while (*end && *end != quote) {
        end += end[0] == '\\' && end[1] ? 2 : 1;
    }
    if (!*end) {
        return reject(parser);
    }

    /* A Latin-1 byte grows to two at most, and an escape only shrinks. */
    literal->kind = LITERAL_TEXT;
    literal->text = allocate((size_t)(end - parser->next) + 1, 2, parser->error);
    if (!literal->text) {
        return false;
    }
    char *target = literal->text;
    while (parser->next < end) {
        const char byte = *parser->next++;
        if (byte != '\\' && parser->is_utf8) {
            *target++ = byte;
            continue;
        }
        uint32_t character = byte == '\\' ? parse_escape(parser) : (unsigned char)byte;
        if (character == 0 || character > LAST_CHARACTER) {
            return reject(parser);
        }
        target = put_utf8(target, character);
    }
    parser->next++;
    return true;
}

static void parse_number(struct parser *parser, struct literal *literal)
{
    char *end = NULL;
    literal->kind = LITERAL_NUMBER;
    literal->number = strtoull(parser->next, &end, 10);
    parser->next = end + (*end == 'L'); /* Python 2's mark of a long integer */
}

static bool parse_value(struct parser *parser, struct literal *literal, int depth);

static bool parse_items(struct parser *parser, struct literal *literal, enum literal_kind kind,
                        const char *closer, int depth)
{
    if (depth == LITERAL_DEPTH_MAX) {
        return fail(parser->error, ERROR_DATA, "the header nests more than %d deep",
                    LITERAL_DEPTH_MAX);
    }
    literal->kind = kind;
    size_t capacity = 0;
    bool is_key = false;
    while (is_key || !accept(parser, closer)) {
        if (!reserve_items(&literal->items, &capacity, literal->count + 1, sizeof *literal,
                           parser->error) ||
            !parse_value(parser, &literal->items[literal->count++], depth + 1)) {
            return false;
        }
        is_key = kind == LITERAL_DICT && !is_key;
        if (!accept(parser, is_key ? ":" : ",")) {
            return (!is_key && accept(parser, closer)) || reject(parser);
        }
    }
    return true;
}

static bool parse_value(struct parser *parser, struct literal *literal, int depth)
{
    *literal = (struct literal){.kind = LITERAL_NONE};
    if (accept(parser, "(")) {
        return parse_items(parser, literal, LITERAL_TUPLE, ")", depth);
    }
    if (accept(parser, "[")) {
        return parse_items(parser, literal, LITERAL_LIST, "]", depth);
    }
    if (accept(parser, "{")) {
        return parse_items(parser, literal, LITERAL_DICT, "}", depth);
    }
    if (accept(parser, "'") || accept(parser, "u'")) {
        return parse_text(parser, literal, '\'');
    }
    if (accept(parser, "\"") || accept(parser, "u\"")) {
        return parse_text(parser, literal, '"');
    }
    if (isdigit((unsigned char)*parser->next)) {
        parse_number(parser, literal);
        return true;
    }
    literal->number = accept(parser, "True");
    if (literal->number || accept(parser, "False")) {
        literal->kind = LITERAL_BOOL;
        return true;
    }
    return accept(parser, "None") || reject(parser);
}

bool literal_parse(struct literal *literal, const char *source, bool is_utf8, struct error *error)
{
    struct parser parser = {.source = source, .next = source, .is_utf8 = is_utf8, .error = error};
    if (!parse_value(&parser, literal, 0)) {
        return false;
    }
    skip_space(&parser);
    return !*parser.next || reject(&parser);
}

void literal_destroy(struct literal *literal)
{
    for (size_t index = 0; index < literal->count; index++) {
        literal_destroy(&literal->items[index]);
    }
    free(literal->items);
    free(literal->text);
}

const struct literal *literal_find(const struct literal *dict, const char *key)
{
    for (size_t index = 0; dict->kind == LITERAL_DICT && index < dict->count; index += 2) {
        const struct literal *candidate = &dict->items[index];
        if (candidate->kind == LITERAL_TEXT && !strcmp(candidate->text, key)) {
            return candidate + 1;
        }
    }
    return NULL;
}
