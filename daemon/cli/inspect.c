#include "daemon/cli/report.h"
#include "daemon/cli/source.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    OPTION,
    JSON,
};

enum {
    CLASSES_SHOWN = 10
};

static void print_field(const json_t *field)
{
    printf("field    %s: ", report_text(field, "name"));
    if (json_object_get(field, "problem")) {
        printf("cannot be served, as it %s\n", report_text(field, "problem"));
        return;
    }
    printf("%lld samples of %s (", report_number(field, "samples"), report_text(field, "dtype"));
    size_t axis = 0;
    const json_t *size = NULL;
    json_array_foreach(json_object_get(field, "shape"), axis, size) {
        fputs(axis ? ", " : "", stdout);
        if (json_is_null(size)) {
            fputs("varies", stdout);
        } else {
            printf("%lld", json_integer_value(size));
        }
    }
    printf("), %s\n", report_size(field, "bytes").text);
    if (json_is_string(json_object_get(field, "gpu_codec_reason"))) {
        const char *codec = json_string_value(json_object_get(field, "gpu_codec"));
        printf("         the GPU caches it %s%s, as %s\n", codec ? "compressed with " : "decoded",
               codec ? codec : "", report_text(field, "gpu_codec_reason"));
    }
}

static void print_classes(const json_t *classes)
{
    size_t count = json_array_size(classes);
    if (!count) {
        return;
    }
    printf("classes  %zu:", count);
    for (size_t index = 0; index < MIN(count, CLASSES_SHOWN); index++) {
        printf("%s %s", index ? "," : "", json_string_value(json_array_get(classes, index)));
    }
    puts(count > CLASSES_SHOWN ? ", ..." : "");
}

static int show(const json_t *report, bool as_json)
{
    if (as_json) {
        return EXIT_SUCCESS;
    }
    printf("source   %s\nformat   %s\n", report_text(report, "name"),
           report_text(report, "format"));
    if (report_number(report, "files")) {
        printf("files    %lld of %s in all, and %lld ignored\n", report_number(report, "files"),
               report_size(report, "file_bytes").text, report_number(report, "ignored_files"));
    }
    size_t index = 0;
    const json_t *field = NULL;
    json_array_foreach(json_object_get(report, "fields"), index, field) {
        print_field(field);
    }
    print_classes(json_object_get(report, "classes"));

    const json_t *fit = json_object_get(report, "fit");
    printf("size     about %s when cached\n", report_size(report, "bytes").text);
    printf("fits     %s: ", report_number(fit, "storage_bytes") ? "no" : "yes");
    report_print_tiers(fit);
    if (json_is_string(json_object_get(report, "warning"))) {
        printf("warning  %s\n", report_text(report, "warning"));
    }
    return EXIT_SUCCESS;
}

static bool ask(const gf_client *client, const struct invocation *invocation, char **json)
{
    struct source_arguments given;
    bool answered =
        source_arguments_parse(&given, invocation) &&
        succeeded(gf_client_inspect(client, given.source, &given.options, given.device, json));
    source_arguments_finalize(&given);
    return answered;
}

static int inspect(const struct invocation *invocation)
{
    const struct inquiry inquiry = {ask, show, .may_start_daemon = true};
    return inquiry_run(&inquiry, invocation, invocation->values[JSON]);
}

const struct command command_inspect = {
    .name = "inspect",
    .summary = "Show a source's format, fields, classes and size, and whether it fits.",
    .operands = "SOURCE...",
    .flags = {[OPTION] = OPTION_FLAG, [JSON] = {"json", NULL, "as JSON"}},
    .run = inspect,
};
