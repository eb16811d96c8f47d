#include "base/log.h"
#include "base/memory.h"
#include "daemon/cli/command.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {&command_serve, &command_status, &command_stop};

/* They follow a command's own among its options. */
enum {
    FLAG_SOCKET = FLAGS_MAX,
    FLAG_HELP,
};

static const struct flag common_flags[] = {
    {"socket", "PATH", "the daemon's socket (default: $GPUFEED_SOCKET, else this user's)"},
    {"help", NULL, "show this help"},
};

gf_client *command_connect(const char *socket)
{
    const gf_client_options options = {GF_OPTIONS(gf_client_options), .socket = socket,
                                       .never_start = true};
    gf_client *client = NULL;
    if (gf_client_connect(&options, &client) != GF_OK) {
        log_error("%s", gf_error_message());
    }
    return client;
}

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
    printf("usage: gpufeed %s [OPTION]...\n%s\n\n", command->name, command->summary);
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

static int run(const struct command *command, int count, char **arguments)
{
    struct option options[FLAG_HELP + 2] = {{0}};
    size_t option_count = 0;
    for (int index = 0; index <= FLAG_HELP; index++) {
        const struct flag *flag = flag_at(command, index);
        if (flag->name) {
            options[option_count++] = (struct option){
                flag->name, flag->value ? required_argument : no_argument, NULL, index};
        }
    }

    const char *values[FLAG_HELP + 1] = {NULL};
    opterr = 0;
    for (optind = 2; optind < count;) {
        const char *word = arguments[optind];
        int found = getopt_long(count, arguments, "+h", options, NULL);
        if (found == -1 || found == '?') {
            log_error("cannot use '%s'; see `gpufeed %s --help`", word, command->name);
            return EXIT_USAGE;
        }
        values[found == 'h' ? FLAG_HELP : found] = optarg ? optarg : "";
    }
    if (values[FLAG_HELP]) {
        print_flags(command);
        return EXIT_SUCCESS;
    }
    return command->run(values[FLAG_SOCKET], values);
}

int main(int count, char **arguments)
{
    const char *word = count > 1 ? arguments[1] : "";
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
