/* Not getopt_long, which takes abbreviations: each new flag would break somebody's script. */
#include "daemon/cli/arguments.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These follow a command's own. */
enum {
    FLAG_SOCKET = FLAGS_MAX,
    FLAG_HELP,
    FLAG_COUNT,
};

static const struct flag common_flags[] = {
    {"socket", "PATH", "the daemon's socket, in place of $GPUFEED_SOCKET or the usual one"},
    {"help", NULL, "show this help"},
};

static const struct flag *flag_at(const struct command *command, size_t index)
{
    return index < FLAGS_MAX ? &command->flags[index] : &common_flags[index - FLAGS_MAX];
}

bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

void command_print_help(const struct command *command)
{
    printf("usage: gpufeed %s [OPTION]...%s%s\n%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    for (size_t index = 0; index < FLAG_COUNT; index++) {
        const struct flag *flag = flag_at(command, index);
        if (flag->help) {
            char spelling[64];
            snprintf(spelling, sizeof spelling, "%s %s", flag->name,
                     flag->value ? flag->value : "");
            printf("  --%-20s %s\n", spelling, flag->help);
        }
    }
}

static bool refuse_word(const struct command *command, const char *word, struct error *error)
{
    error_set(error, ERROR_INVALID, "%s has no option '%.256s'; it has", command->name, word);
    for (size_t index = 0; index < FLAG_HELP; index++) {
        const struct flag *flag = flag_at(command, index);
        if (flag->help) {
            error_append(error, " --%s%s%s,", flag->name, flag->value ? " " : "",
                         flag->value ? flag->value : "");
        }
    }
    error_append(error, " and --help");
    return false;
}

static bool add_operand(struct invocation *invocation, const struct command *command,
                        const char *word, struct error *error)
{
    if (!command->operands) {
        return refuse_word(command, word, error);
    }
    if (invocation->operand_count && !strstr(command->operands, "...")) {
        return fail(error, ERROR_INVALID,
                    "%s takes one %s, and '%.256s' is a second; quote one that has spaces",
                    command->name, command->operands, word);
    }
    invocation->operands[invocation->operand_count++] = word;
    return true;
}

static bool is_long_flag(const char *word)
{
    return !strncmp(word, "--", 2);
}

/* FLAG_COUNT if the word is none of them. */
static size_t find_flag(const struct command *command, const char *word)
{
    for (size_t index = 0; is_long_flag(word) && index < FLAG_COUNT; index++) {
        const char *name = flag_at(command, index)->name;
        size_t length = strcspn(word + 2, "=");
        if (name && strlen(name) == length && !strncmp(word + 2, name, length)) {
            return index;
        }
    }
    return FLAG_COUNT;
}

static bool takes_pairs(const struct flag *flag)
{
    return flag->value && strchr(flag->value, '=');
}

static bool check_value(const struct flag *flag, const char *value, struct error *error)
{
    if (!flag->value) {
        return !value || fail(error, ERROR_INVALID, "--%s takes no value", flag->name);
    }
    if (!value || !*value) {
        return fail(error, ERROR_INVALID, "--%s needs a value; write --%s %s", flag->name,
                    flag->name, flag->value);
    }
    /* A shell leaves it after '=' or in quotes, and a folder named ~ is dangerous to remove. */
    if (*value == '~') {
        return fail(error, ERROR_INVALID,
                    "--%s: the shell did not expand '%.256s'; write $HOME for ~", flag->name,
                    value);
    }
    return !takes_pairs(flag) || strchr(value, '=') ||
           fail(error, ERROR_INVALID, "cannot use the option '%.256s'; write %s", value,
                flag->value);
}

/* Takes the word at `*next` too, if that is its value. */
static bool add_flag(struct invocation *invocation, const struct command *command, const char *word,
                     char *const **next, struct error *error)
{
    size_t index = find_flag(command, word);
    if (index == FLAG_COUNT) {
        return refuse_word(command, word, error);
    }
    const struct flag *flag = flag_at(command, index);
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
    if (!value && flag->value && **next && !is_long_flag(**next)) {
        value = *(*next)++;
    }
    if (!check_value(flag, value, error)) {
        return false;
    }
    if (index == FLAG_SOCKET) {
        invocation->socket = value;
    } else if (takes_pairs(flag)) {
        invocation->options[invocation->option_count++] = value;
    } else if (index < FLAGS_MAX) {
        invocation->values[index] = value ? value : "";
    }
    return true;
}

bool invocation_parse(struct invocation *invocation, const struct command *command,
                      char *const *words, size_t count, struct error *error)
{
    *invocation = (struct invocation){
        .operands = allocate(count, sizeof(char *), error),
        .options = allocate(count, sizeof(char *), error),
    };
    bool is_sound = invocation->operands && invocation->options;
    bool are_flags_over = false;
    while (is_sound && *words && !invocation->wants_help) {
        const char *word = *words++;
        if (are_flags_over || *word != '-') {
            is_sound = add_operand(invocation, command, word, error);
        } else if (!strcmp(word, "--")) {
            are_flags_over = true;
        } else if (asks_for_help(word)) {
            invocation->wants_help = true;
        } else {
            is_sound = add_flag(invocation, command, word, &words, error);
        }
    }
    return is_sound &&
           (invocation->wants_help || !command->operands || invocation->operand_count ||
            fail(error, ERROR_INVALID, "usage: gpufeed %s %s", command->name, command->operands));
}

void invocation_finalize(struct invocation *invocation)
{
    free((void *)invocation->operands);
    free((void *)invocation->options);
}
