#include "daemon/formats/hdf5/scanner/main.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/cli/command.h"

#include <getopt.h>
#include <gpufeed.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &command_serve, &command_status, &command_top,  &command_inspect,
    &command_load,  &command_drop,   &command_stop, &command_doctor,
};

/* They follow a command's own among its options. */
enum {
    FLAG_SOCKET = FLAGS_MAX,
    FLAG_HELP,
};

static const struct flag common_flags[] = {
    {"socket", "PATH", "the daemon's socket (default: $GPUFEED_SOCKET, else this user's)"},
    {"help", NULL, "show this help"},
};

static const struct flag *flag_at(const struct command *command, int index)
{
    return index < FLAGS_MAX ? &command->flags[index] : &common_flags[index - FLAGS_MAX];
}

static void print_commands(FILE *stream)
{
    fputs("usage: gpufeed COMMAND [OPTION]...\n\n", stream);
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        fprintf(stream, "  %-8s %s\n", commands[index]->name, commands[index]->summary);
    }
    fputs("\n`gpufeed COMMAND --help` lists a command's options.\n", stream);
}

static void print_flags(const struct command *command)
{
    printf("usage: gpufeed %s [OPTION]...%s%s\n%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    for (int index = 0; index <= FLAG_HELP; index++) {
        const struct flag *flag = flag_at(command, index);
        if (flag->name) {
            char spelling[64];
            snprintf(spelling, sizeof spelling, "%s %s", flag->name,
                     flag->value ? flag->value : "");
            printf("  --%-20s %s\n", spelling, flag->help);
        }
    }
}

/* What getopt_long returns for an operand, which must not be a flag's number. */
enum {
    OPERAND = 1,
    FIRST_FLAG = 256,
};

static bool add_operand(const struct command *command, struct invocation *invocation,
                        const char *word)
{
    if (!command->operands || (invocation->operand_count && !strstr(command->operands, "..."))) {
        return false;
    }
    invocation->operands[invocation->operand_count++] = word;
    return true;
}

static void add_flag(const struct command *command, struct invocation *invocation, int index)
{
    if (index == FLAG_SOCKET) {
        invocation->socket = optarg;
    } else if (!strcmp(command->flags[index].name, "option")) {
        invocation->options[invocation->option_count++] = optarg;
    } else {
        invocation->values[index] = optarg ? optarg : "";
    }
}

static int refuse(const struct command *command, const char *word)
{
    log_error("cannot use '%s'; see `gpufeed %s --help`", word, command->name);
    return EXIT_USAGE;
}

static int parse_and_run(const struct command *command, struct invocation *invocation, int count,
                         char **arguments)
{
    struct option options[FLAG_HELP + 2] = {{0}};
    size_t option_count = 0;
    for (int index = 0; index <= FLAG_HELP; index++) {
        const struct flag *flag = flag_at(command, index);
        if (flag->name) {
            options[option_count++] =
                (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                                FIRST_FLAG + index};
        }
    }

    opterr = 0;
    bool are_flags_over = false;
    for (optind = 2; optind < count;) {
        const char *word = arguments[optind];
        int found = are_flags_over ? OPERAND : getopt_long(count, arguments, "-h", options, NULL);
        optind += are_flags_over;
        if (found == 'h' || found == FIRST_FLAG + FLAG_HELP) {
            print_flags(command);
            return EXIT_SUCCESS;
        }
        if (found == -1) {
            are_flags_over = true;
        } else if (found >= FIRST_FLAG) {
            add_flag(command, invocation, found - FIRST_FLAG);
        } else if (found != OPERAND || !add_operand(command, invocation, word)) {
            return refuse(command, word);
        }
    }
    if (command->operands && !invocation->operand_count) {
        log_error("usage: gpufeed %s %s", command->name, command->operands);
        return EXIT_USAGE;
    }
    return command->run(invocation);
}

static int run(const struct command *command, int count, char **arguments)
{
    struct error error;
    const char **words = allocate(2 * (size_t)count, sizeof *words, &error);
    if (!words) {
        log_error("%s", error.message);
        return EXIT_FAILURE;
    }
    struct invocation invocation = {.operands = words, .options = words + count};
    int status = parse_and_run(command, &invocation, count, arguments);
    free((void *)words);
    return status;
}

int main(int count, char **arguments)
{
    const char *word = count > 1 ? arguments[1] : "";
    if (!strcmp(word, HDF5_SCANNER_ARGUMENT)) {
        hdf5_scanner_main();
    }
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        if (!strcmp(word, commands[index]->name)) {
            return run(commands[index], count, arguments);
        }
    }
    if (!strcmp(word, "--version")) {
        printf("gpufeed %s\n", gf_version());
        return EXIT_SUCCESS;
    }
    if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
        print_commands(stdout);
        return EXIT_SUCCESS;
    }
    if (*word) {
        log_error("there is no command '%s'", word);
    }
    print_commands(stderr);
    return EXIT_USAGE;
}
