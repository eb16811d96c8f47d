#include "daemon/server/document.h"

#include "base/memory.h"
#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* Text that was pasted from a web page often has these, and looks right. */
#define NO_BREAK_SPACE "\u00a0"

struct file {
    const char *path;
    unsigned char *bytes;
    size_t size;
};

static bool read_all(int descriptor, struct file *file, struct error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) < 0) {
        return fail_system(error, errno, "%s", file->path);
    }
    if (!S_ISREG(status.st_mode)) {
        return fail(error, ERROR_INVALID, "%s: this is %s; give the path of a YAML file",
                    file->path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    }
    file->bytes = allocate(DOCUMENT_BYTES_MAX + 1, 1, error);
    if (!file->bytes) {
        return false;
    }
    while (file->size <= DOCUMENT_BYTES_MAX) {
        size_t room = DOCUMENT_BYTES_MAX + 1 - file->size;
        ssize_t length = read(descriptor, file->bytes + file->size, room);
        if (length <= 0) {
            return length == 0 || fail_system(error, errno, "%s", file->path);
        }
        file->size += (size_t)length;
    }
    return fail(error, ERROR_INVALID, "%s: the file is larger than the limit of %s", file->path,
                size_text(DOCUMENT_BYTES_MAX).text);
}

static bool read_file(struct file *file, struct error *error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        return fail_system(error, errno, "%s", file->path);
    }
    bool was_read = read_all(descriptor, file, error);
    close(descriptor);
    return was_read;
}

static size_t line_of_offset(const struct file *file, size_t offset)
{
    size_t line = 1;
    for (size_t index = 0; index < MIN(offset, file->size); index++) {
        line += file->bytes[index] == '\n';
    }
    return line;
}

static bool line_has(const struct file *file, size_t line, const char *text)
{
    const unsigned char *start = file->bytes;
    const unsigned char *end = start + file->size;
    for (; start < end; line--) {
        const unsigned char *stop = memchr(start, '\n', (size_t)(end - start));
        stop = stop ? stop : end;
        if (line == 1) {
            return memmem(start, (size_t)(stop - start), text, strlen(text)) != NULL;
        }
        start = stop + 1;
    }
    return false;
}

/* libyaml says what its parser met, which for the usual slips is not what the writer did. */
static bool fail_to_parse(const struct file *file, const yaml_parser_t *parser, struct error *error)
{
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem) {
        return fail_system(error, ENOMEM, "%s", file->path);
    }
    if (parser->error == YAML_READER_ERROR) {
        return fail(error, ERROR_INVALID, "%s:%zu: %s; save the file as plain UTF-8 text",
                    file->path, line_of_offset(file, parser->problem_offset), parser->problem);
    }
    size_t line = parser->problem_mark.line + 1;
    error_set(error, ERROR_INVALID, "%s:%zu: %s", file->path, line, parser->problem);
    if (parser->context) {
        error_append(error, " %s from line %zu", parser->context, parser->context_mark.line + 1);
    }
    const unsigned char *space =
        memmem(file->bytes, file->size, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE));
    size_t space_line = space ? line_of_offset(file, (size_t)(space - file->bytes)) : SIZE_MAX;
    if (parser->error == YAML_SCANNER_ERROR && line_has(file, line, "\t")) {
        error_append(error, "; YAML cannot be indented with a tab, so use spaces");
    } else if (line_has(file, line, "]:")) {
        error_append(error, "; put an IPv6 address in quotes, like \"[::1]:9464\"");
    } else if (line_has(file, line, "```")) {
        error_append(error, "; remove the lines with ```");
    } else if (space_line <= line) {
        error_append(error, "; line %zu has a no-break space, so type ordinary ones", space_line);
    } else if (parser->error == YAML_PARSER_ERROR && parser->context &&
               strstr(parser->context, "block")) {
        error_append(error, "; indent it as far as the keys or items that it belongs with");
    }
    return false;
}

/* Loading takes quadratic time in what this counts, so it looks at the tokens first. */
static bool check_limits(const struct file *file, yaml_parser_t *parser, struct error *error)
{
    size_t depth = 0;
    size_t references = 0;
    for (;;) {
        yaml_token_t token;
        if (!yaml_parser_scan(parser, &token)) {
            /* Loading reports it, or an earlier error that only a parser can see. */
            return parser->error != YAML_MEMORY_ERROR || fail_to_parse(file, parser, error);
        }
        yaml_token_type_t type = token.type;
        size_t line = token.start_mark.line + 1;
        yaml_token_delete(&token);

        switch (type) {
        case YAML_STREAM_END_TOKEN:
            return true;
        case YAML_BLOCK_SEQUENCE_START_TOKEN:
        case YAML_BLOCK_MAPPING_START_TOKEN:
        case YAML_FLOW_SEQUENCE_START_TOKEN:
        case YAML_FLOW_MAPPING_START_TOKEN:
            depth++;
            break;
        case YAML_BLOCK_END_TOKEN:
        case YAML_FLOW_SEQUENCE_END_TOKEN:
        case YAML_FLOW_MAPPING_END_TOKEN:
            depth -= depth > 0;
            break;
        case YAML_ANCHOR_TOKEN:
        case YAML_ALIAS_TOKEN:
        case YAML_TAG_TOKEN:
        case YAML_TAG_DIRECTIVE_TOKEN:
            references++;
            break;
        default:
            break;
        }
        if (depth > DOCUMENT_DEPTH_MAX) {
            return fail(error, ERROR_INVALID, "%s:%zu: this is nested more than %d deep",
                        file->path, line, DOCUMENT_DEPTH_MAX);
        }
        if (references > DOCUMENT_REFERENCES_MAX) {
            return fail(error, ERROR_INVALID,
                        "%s:%zu: there are more than %d anchors, aliases and tags", file->path,
                        line, DOCUMENT_REFERENCES_MAX);
        }
    }
}

static bool is_word(const yaml_node_t *node, const char *word)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.length == strlen(word) &&
           !strcasecmp((const char *)node->data.scalar.value, word);
}

static yaml_node_t *unless_empty(yaml_node_t *node)
{
    bool is_empty = node && (is_word(node, "") || is_word(node, "~") || is_word(node, "null")) &&
                    node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return is_empty ? NULL : node;
}

/* What follows a second --- would otherwise be ignored without a word. */
static bool check_end(const struct file *file, yaml_parser_t *parser, struct error *error)
{
    for (;;) {
        yaml_document_t tree;
        if (!yaml_parser_load(parser, &tree)) {
            return fail_to_parse(file, parser, error);
        }
        yaml_node_t *root = yaml_document_get_root_node(&tree);
        bool is_over = !root;
        size_t line = unless_empty(root) ? tree.start_mark.line + 1 : 0;
        yaml_document_delete(&tree);
        if (is_over) {
            return true;
        }
        if (line) {
            return fail(error, ERROR_INVALID, "%s:%zu: a second document begins; remove the ---",
                        file->path, line);
        }
    }
}

static bool load(const struct file *file, yaml_parser_t *parser, yaml_document_t *tree,
                 struct error *error)
{
    if (!yaml_parser_load(parser, tree)) {
        return fail_to_parse(file, parser, error);
    }
    if (!check_end(file, parser, error)) {
        yaml_document_delete(tree);
        return false;
    }
    return true;
}

static bool start(const struct file *file, yaml_parser_t *parser, struct error *error)
{
    if (!yaml_parser_initialize(parser)) {
        return fail_system(error, ENOMEM, "%s", file->path);
    }
    yaml_parser_set_input_string(parser, file->bytes, file->size);
    return true;
}

bool document_open(struct document *document, const char *path, struct value *root,
                   struct error *error)
{
    struct file file = {.path = path};
    yaml_parser_t scanner = {0};
    yaml_parser_t parser = {0};
    bool is_open = read_file(&file, error) && start(&file, &scanner, error) &&
                   check_limits(&file, &scanner, error) && start(&file, &parser, error) &&
                   load(&file, &parser, &document->tree, error);
    yaml_parser_delete(&scanner);
    yaml_parser_delete(&parser);
    free(file.bytes);
    if (!is_open) {
        return false;
    }
    document->path = path;
    yaml_node_t *node = unless_empty(yaml_document_get_root_node(&document->tree));
    *root = (struct value){document, node, .line = node ? node->start_mark.line + 1 : 1};
    return true;
}

void document_close(struct document *document)
{
    yaml_document_delete(&document->tree);
}

bool value_blame(const struct value *value, struct error *error)
{
    return fail_within(error, "%s:%zu%s%s", value->document->path, value->line,
                       *value->key ? ": " : "", value->key);
}

static yaml_node_t *node_at(const struct value *value, int id)
{
    return yaml_document_get_node(&value->document->tree, id);
}

static void extend_key(struct value *value, const char *separator, const char *text)
{
    size_t length = strlen(value->key);
    snprintf(value->key + length, sizeof value->key - length, "%s%s", length ? separator : "",
             text);
}

static bool fail_with_keys(const struct value *value, const char *cause, const char *const keys[],
                           size_t count, struct error *error)
{
    error_set(error, ERROR_INVALID, "%s; the %s ", cause,
              count > 1 ? "keys here are" : "only key here is");
    for (size_t index = 0; index < count; index++) {
        const char *separator = index + 1 < count ? ", " : " and ";
        error_append(error, "%s%s", index ? separator : "", keys[index]);
    }
    value_blame(value, error);
    return false;
}

static bool has_no_break_space(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE &&
           strstr((const char *)node->data.scalar.value, NO_BREAK_SPACE);
}

static bool add_member(const struct value *value, const yaml_node_pair_t *pair,
                       const char *const keys[], size_t count, struct value members[],
                       struct error *error)
{
    yaml_node_t *key = node_at(value, pair->key);
    struct value member = *value;
    member.node = key;
    member.is_written = true;
    member.line = key->start_mark.line + 1;
    const char *name = NULL;
    if (!value_text(&member, &name, error)) {
        return fail_with_keys(&member, "a key must be a word", keys, count, error);
    }
    extend_key(&member, ".", name);
    member.node = unless_empty(node_at(value, pair->value));

    for (size_t index = 0; index < count; index++) {
        if (strcmp(name, keys[index]) != 0) {
            continue;
        }
        if (members[index].is_written) {
            return fail_at(&member, error, "this key is on line %zu too; keep one of them",
                           members[index].line);
        }
        members[index] = member;
        return true;
    }
    if (has_no_break_space(key)) {
        return fail_at(&member, error, "this has a no-break space; type ordinary spaces");
    }
    return fail_with_keys(&member, "there is no such key", keys, count, error);
}

static const char *explain_lack_of_keys(const yaml_node_t *node)
{
    if (node->type == YAML_SEQUENCE_NODE) {
        return "keys are needed, not a list";
    }
    if (has_no_break_space(node)) {
        return "this has a no-break space, so type ordinary ones";
    }
    return strpbrk((const char *)node->data.scalar.value, ":=")
               ? "write 'key: value', with a space after the colon"
               : "keys are needed, not one value";
}

bool value_members(const struct value *value, const char *const keys[], size_t count,
                   struct value members[], struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        members[index] = *value;
        members[index].node = NULL;
        members[index].is_written = false;
        extend_key(&members[index], ".", keys[index]);
    }
    const yaml_node_t *node = value->node;
    if (!node) {
        return true;
    }
    if (node->type != YAML_MAPPING_NODE) {
        return fail_with_keys(value, explain_lack_of_keys(node), keys, count, error);
    }
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        if (!add_member(value, pair, keys, count, members, error)) {
            return false;
        }
    }
    return true;
}

bool value_is_list(const struct value *value)
{
    return value->node && value->node->type == YAML_SEQUENCE_NODE;
}

bool value_count(const struct value *value, size_t most, size_t *count, struct error *error)
{
    const yaml_node_t *node = value->node;
    size_t found = node != NULL;
    if (value_is_list(value)) {
        found = (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
    }
    if (found > most) {
        return fail_at(value, error, "the list has %zu items, and the limit is %zu", found, most);
    }
    *count = found;
    return true;
}

struct value value_item(const struct value *value, size_t index)
{
    struct value item = *value;
    if (value_is_list(value)) {
        yaml_node_t *node = node_at(value, value->node->data.sequence.items.start[index]);
        item.node = unless_empty(node);
        item.line = node->start_mark.line + 1;
        char subscript[24];
        snprintf(subscript, sizeof subscript, "[%zu]", index);
        extend_key(&item, "", subscript);
    }
    return item;
}

bool value_text(const struct value *value, const char **text, struct error *error)
{
    const yaml_node_t *node = value->node;
    if (!node || is_word(node, "")) {
        return fail_at(value, error, "a value is needed");
    }
    if (node->type != YAML_SCALAR_NODE) {
        return fail_at(value, error, "one value is needed, not %s",
                       node->type == YAML_SEQUENCE_NODE ? "a list" : "keys");
    }
    *text = (const char *)node->data.scalar.value;
    return strlen(*text) == node->data.scalar.length ||
           fail_at(value, error, "the text has a NUL character");
}

bool value_number(const struct value *value, uint64_t least, uint64_t most, uint64_t *number,
                  struct error *error)
{
    const char *text = NULL;
    return value_text(value, &text, error) &&
           (count_parse(text, least, most, number, error) || value_blame(value, error));
}

bool value_is(const struct value *value, const char *word)
{
    return value->node && is_word(value->node, word);
}

bool value_is_true(const struct value *value)
{
    return value_is(value, "true") || value_is(value, "yes") || value_is(value, "on");
}

bool value_is_false(const struct value *value)
{
    return value_is(value, "false") || value_is(value, "no") || value_is(value, "off");
}
