#include "daemon/cli/source.h"

#include "base/log.h"
#include "base/memory.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Lists are written so in Python and in the configuration, and so in the daemon's advice. */
static char *without_brackets(char *list)
{
    size_t length = list ? strlen(list) : 0;
    if (length < 2 || list[0] != '[' || list[length - 1] != ']') {
        return list;
    }
    list[length - 1] = '\0';
    return list + 1;
}

static void add_fields(gf_open_options *options, char *names)
{
    gf_selection *fields = (gf_selection *)options->fields;
    while (names) {
        fields[options->field_count++].name = strsep(&names, ",");
    }
}

static void add_option(gf_open_options *options, const char *name, char *values)
{
    gf_option *list = (gf_option *)options->options;
    const bool is_list = !strcmp(name, "classes");
    values = is_list ? without_brackets(values) : values;
    while (values) {
        list[options->option_count++] = (gf_option){name, strsep(&values, is_list ? "," : "")};
    }
}

/* Cuts up the text. */
static void parse_option(struct source_arguments *arguments, char *option)
{
    const char *name = strsep(&option, "=");
    if (!strcmp(name, "device")) {
        arguments->device = option;
    } else if (!strcmp(name, "fields")) {
        add_fields(&arguments->options, without_brackets(option));
    } else {
        add_option(&arguments->options, name, option);
    }
}

static bool parse_options(struct source_arguments *arguments, const struct invocation *invocation,
                          struct error *error)
{
    size_t size = 0;
    for (size_t index = 0; index < invocation->option_count; index++) {
        size += strlen(invocation->options[index]) + 1;
    }
    /* There cannot be more values than characters. */
    arguments->texts = allocate(size, 1, error);
    arguments->options.fields = allocate(size, sizeof(gf_selection), error);
    arguments->options.options = allocate(size, sizeof(gf_option), error);
    bool is_sound = arguments->texts && arguments->options.fields && arguments->options.options;
    char *next = arguments->texts;
    for (size_t index = 0; is_sound && index < invocation->option_count; index++) {
        char *option = next;
        next = stpcpy(option, invocation->options[index]) + 1;
        parse_option(arguments, option);
    }
    return is_sound;
}

static bool check_operand(const char *word, bool is_first, struct error *error)
{
    if (access(word, F_OK) == 0) {
        return true;
    }
    /* glob() reads these otherwise than Python's open does, and would choose other files. */
    if (strstr(word, "**") || fnmatch("*{*[.,]*}*", word, 0) == 0) {
        return fail(error, ERROR_INVALID,
                    "%.512s: braces and ** are for the shell to expand; leave out the quotes, and "
                    "for ** run `shopt -s globstar`",
                    word);
    }
    return is_first || !strchr(word, '=') || strchr(word, '/') ||
           fail(error, ERROR_INVALID,
                "there is no file '%.256s'; for an option, put --option before it", word);
}

/* Several operands are a list, as when the shell has expanded a pattern. A quoted one is too. */
static bool parse_operands(struct source_arguments *arguments, const struct invocation *invocation,
                           struct error *error)
{
    const char *const *paths = invocation->operands;
    size_t count = invocation->operand_count;
    for (size_t index = 0; index < count; index++) {
        if (!check_operand(paths[index], index == 0, error)) {
            return false;
        }
    }
    if (count == 1 && access(paths[0], F_OK) != 0 &&
        glob(paths[0], GLOB_TILDE_CHECK, NULL, &arguments->matches) == 0) {
        paths = (const char *const *)arguments->matches.gl_pathv;
        count = arguments->matches.gl_pathc;
    }
    if (count == 1) {
        arguments->source = paths[0];
    } else {
        arguments->options.files = paths;
        arguments->options.file_count = count;
    }
    return true;
}

bool source_arguments_parse(struct source_arguments *arguments, const struct invocation *invocation)
{
    *arguments = (struct source_arguments){.options = {GF_OPTIONS(gf_open_options)}};
    struct error error;
    if (!parse_options(arguments, invocation, &error) ||
        !parse_operands(arguments, invocation, &error)) {
        log_error("%s", error.message);
        return false;
    }
    return true;
}

void source_arguments_finalize(struct source_arguments *arguments)
{
    free((void *)arguments->options.fields);
    free((void *)arguments->options.options);
    free(arguments->texts);
    globfree(&arguments->matches);
}
