#include "daemon/cli/source.h"

#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool parse_fields(struct source_arguments *arguments, const char *names, struct error *error)
{
    if (arguments->field_names) {
        return fail(error, ERROR_INVALID, "give fields once, with commas between the names");
    }
    arguments->field_names = duplicate(names, error);
    gf_selection *fields = allocate(strlen(names) + 1, sizeof *fields, error);
    arguments->options.fields = fields;
    for (char *rest = arguments->field_names; fields && rest;) {
        fields[arguments->options.field_count++].name = strsep(&rest, ",");
    }
    return fields && arguments->field_names;
}

static bool parse_option(struct source_arguments *arguments, const char *option,
                         struct error *error)
{
    const char *equals = strchr(option, '=');
    size_t length = equals ? (size_t)(equals - option) + 1 : 0;
    if (length && !strncmp(option, "device=", length)) {
        arguments->device = equals + 1;
        return true;
    }
    if (length && !strncmp(option, "fields=", length)) {
        return parse_fields(arguments, equals + 1, error);
    }
    return fail(error, ERROR_INVALID,
                "cannot use the option '%s'; there are fields=NAME,... and device=DEVICE", option);
}

/* Several operands are a list, as when the shell has expanded a pattern. A quoted one is too. */
static void parse_operands(struct source_arguments *arguments, const struct invocation *invocation)
{
    const char *const *paths = invocation->operands;
    size_t count = invocation->operand_count;
    if (count == 1 && access(paths[0], F_OK) != 0 && glob_pattern_p(paths[0], true) &&
        glob(paths[0], 0, NULL, &arguments->matches) == 0) {
        paths = (const char *const *)arguments->matches.gl_pathv;
        count = arguments->matches.gl_pathc;
    }
    if (count == 1) {
        arguments->source = paths[0];
    } else {
        arguments->options.files = paths;
        arguments->options.file_count = count;
    }
}

bool source_arguments_parse(struct source_arguments *arguments, const struct invocation *invocation)
{
    *arguments = (struct source_arguments){.options = {GF_OPTIONS(gf_open_options)}};
    struct error error;
    for (size_t index = 0; index < invocation->option_count; index++) {
        if (!parse_option(arguments, invocation->options[index], &error)) {
            log_error("%s", error.message);
            return false;
        }
    }
    parse_operands(arguments, invocation);
    return true;
}

void source_arguments_finalize(struct source_arguments *arguments)
{
    free((void *)arguments->options.fields);
    free(arguments->field_names);
    globfree(&arguments->matches);
}
