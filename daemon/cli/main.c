#include "daemon/formats/hdf5/scanner/main.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/cli/arguments.h"

#include <errno.h>
#include <gpufeed.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &command_serve, &command_status, &command_top,  &command_inspect,
    &command_load,  &command_drop,   &command_stop, &command_doctor,
};

static void print_commands(FILE *stream)
{
    fputs("usage: gpufeed COMMAND [OPTION]...\n\n", stream);
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        fprintf(stream, "  %-8s %s\n", commands[index]->name, commands[index]->summary);
    }
    fputs("\n`gpufeed COMMAND --help` lists a command's options.\n", stream);
}

static int run(const struct command *command, char *const *words, size_t count)
{
    struct invocation invocation;
    struct error error;
    int status = EXIT_SUCCESS;
    if (!invocation_parse(&invocation, command, words, count, &error)) {
        log_error("%s", error.message);
        status = error.code == ERROR_INVALID ? EXIT_USAGE : EXIT_FAILURE;
    } else if (invocation.wants_help) {
        command_print_help(command);
    } else {
        status = command->run(&invocation);
    }
    invocation_finalize(&invocation);
    return status;
}

static int dispatch(int count, char **arguments)
{
    const char *word = count > 1 ? arguments[1] : "";
    if (!strcmp(word, HDF5_SCANNER_ARGUMENT)) {
        hdf5_scanner_main();
    }
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        if (!strcmp(word, commands[index]->name)) {
            return run(commands[index], arguments + 2, (size_t)count - 2);
        }
    }
    if (!strcmp(word, "--version") || !strcmp(word, "version")) {
        printf("gpufeed %s\n", gf_version());
        return EXIT_SUCCESS;
    }
    if (asks_for_help(word) || !strcmp(word, "help")) {
        print_commands(stdout);
        return EXIT_SUCCESS;
    }
    if (*word) {
        log_error("there is no command '%s'%s", word,
                  *word == '-' ? "; options go after the command" : "");
    }
    print_commands(stderr);
    return EXIT_USAGE;
}

int main(int count, char **arguments)
{
    int status = dispatch(count, arguments);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        log_error("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
