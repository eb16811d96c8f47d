#include "daemon/formats/options.h"

#include "base/memory.h"
#include "base/size.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

const char *const option_names[OPTION_COUNT] = {"mode",   "exif",   "classes", "dtype", "split",
                                                "scaled", "window", "stride",  "stack"};
static const char *const modes[] = {"rgb", "gray", "native"};

static bool read_mode(const char *text, enum image_mode *mode, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(modes); index++) {
        if (!strcasecmp(text, modes[index])) {
            *mode = (enum image_mode)index;
            return true;
        }
    }
    return fail(error, ERROR_INVALID, "it must be rgb, gray or native, not '%s'", text);
}

static bool read_flag(const char *text, bool *flag, struct error *error)
{
    *flag = !strcasecmp(text, "true") || !strcasecmp(text, "yes") || !strcmp(text, "1");
    return *flag || !strcasecmp(text, "false") || !strcasecmp(text, "no") || !strcmp(text, "0") ||
           fail(error, ERROR_INVALID, "it must be true or false, not '%s'", text);
}

static bool read_negated_flag(const char *text, bool *flag, struct error *error)
{
    bool is_read = read_flag(text, flag, error);
    *flag = !*flag;
    return is_read;
}

static bool read_count(const char *text, uint64_t *count, struct error *error)
{
    char *end = NULL;
    *count = strtoull(text, &end, 10);
    return (!*end && *count >= 1 && *count <= INT32_MAX) ||
           fail(error, ERROR_INVALID, "it must be a whole number from 1 to %d, not '%s'", INT32_MAX,
                text);
}

static bool read_dtype(const char *text, enum dtype *dtype, struct error *error)
{
    bool is_integer = dtype_from_name(text, dtype) &&
                      (dtypes[*dtype].kind == KIND_SIGNED || dtypes[*dtype].kind == KIND_UNSIGNED);
    return is_integer ||
           fail(error, ERROR_INVALID, "it must be an integer type such as uint16, not '%s'", text);
}

static void free_classes(struct options *options)
{
    while (options->class_count) {
        free(options->classes[--options->class_count]);
    }
    free((void *)options->classes);
    options->classes = NULL;
}

static bool read_classes(struct options *options, char *const *values, size_t count,
                         struct error *error)
{
    free_classes(options);
    options->classes = allocate(count, sizeof *options->classes, error);
    for (; options->classes && options->class_count < count; options->class_count++) {
        options->classes[options->class_count] = duplicate(values[options->class_count], error);
        if (!options->classes[options->class_count]) {
            return false;
        }
    }
    return options->classes != NULL;
}

static bool read_option(struct options *options, enum option option, char *const *values,
                        size_t count, struct error *error)
{
    if (!count || (count > 1 && option != OPTION_CLASSES)) {
        return fail(error, ERROR_INVALID, "it takes %s, and was given %zu",
                    option == OPTION_CLASSES ? "a list of names" : "one value", count);
    }
    switch (option) {
    case OPTION_MODE:
        return read_mode(values[0], &options->mode, error);
    case OPTION_EXIF:
        return read_flag(values[0], &options->exif, error);
    case OPTION_CLASSES:
        return read_classes(options, values, count, error);
    case OPTION_DTYPE:
        return read_dtype(values[0], &options->dtype, error);
    case OPTION_SPLIT:
        free(options->split);
        options->split = duplicate(values[0], error);
        return options->split != NULL;
    case OPTION_SCALED:
        return read_negated_flag(values[0], &options->is_unscaled, error);
    case OPTION_STACK:
        return read_flag(values[0], &options->stacks, error);
    default:
        return read_count(values[0], option == OPTION_WINDOW ? &options->window : &options->stride,
                          error);
    }
}

bool options_set(struct options *options, const char *name, char *const *values, size_t count,
                 struct error *error)
{
    for (unsigned index = 0; index < OPTION_COUNT; index++) {
        if (strcmp(name, option_names[index]) != 0) {
            continue;
        }
        if (!read_option(options, 1U << index, values, count, error)) {
            return fail_within(error, "the option '%s'", name);
        }
        options->given |= 1U << index;
        options->given &=
            ~((options->mode ? 0U : OPTION_MODE) | (options->exif ? 0U : OPTION_EXIF) |
              (options->is_unscaled ? 0U : OPTION_SCALED) | (options->stacks ? 0U : OPTION_STACK));
        return true;
    }
    error_set(error, ERROR_INVALID, "there is no option '%s'; there are", name);
    for (size_t index = 0; index < OPTION_COUNT; index++) {
        error_append(error, "%s %s", index ? "," : "", option_names[index]);
    }
    return false;
}

bool options_copy(struct options *copy, const struct options *options, struct error *error)
{
    *copy = *options;
    copy->classes = NULL;
    copy->class_count = 0;
    copy->split = options->split ? duplicate(options->split, error) : NULL;
    return (!options->split || copy->split) &&
           (!options->classes || read_classes(copy, options->classes, options->class_count, error));
}

void options_finalize(struct options *options)
{
    free_classes(options);
    free(options->split);
}

bool options_check(const struct options *options, unsigned taken, const char *what,
                   struct error *error)
{
    unsigned strays = options->given & ~taken;
    return !strays || fail(error, ERROR_INVALID, "the option '%s' does not apply to %s",
                           option_names[__builtin_ctz(strays)], what);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

uint64_t options_hash(const struct options *options)
{
    uint64_t hash = options->given & ~(unsigned)OPTIONS_OF_WINDOWS;
    if (!hash) {
        return 0;
    }
    hash = mix_text(hash, modes[options->mode]);
    hash = mix_text(hash, dtypes[options->dtype].name);
    hash = mix_text(hash, options->split ? options->split : "");
    for (size_t index = 0; index < options->class_count; index++) {
        hash = mix_text(hash, options->classes[index]);
    }
    return hash;
}
