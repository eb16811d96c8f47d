#include "daemon/feed/transforms/arguments.h"

/* Past this, a double does not hold every integer. */
#define INTEGER_FILL_MAX 0x1p53

bool arguments_check(const Gpufeed__Transform *given, const char *const names[ARGUMENTS_MAX],
                     struct error *error)
{
    for (size_t index = 0; index < given->n_arguments; index++) {
        bool is_known = false;
        for (size_t place = 0; place < ARGUMENTS_MAX && names[place]; place++) {
            is_known |= !strcmp(names[place], given->arguments[index]->name);
        }
        if (!is_known) {
            return fail(error, ERROR_INVALID, "it has no argument '%s'",
                        given->arguments[index]->name);
        }
    }
    return true;
}

const Gpufeed__Argument *argument_find(const Gpufeed__Transform *given, const char *name)
{
    for (size_t index = 0; index < given->n_arguments; index++) {
        if (!strcmp(given->arguments[index]->name, name)) {
            return given->arguments[index];
        }
    }
    return NULL;
}

size_t argument_count(const Gpufeed__Transform *given, const char *name)
{
    const Gpufeed__Argument *argument = argument_find(given, name);
    return argument ? argument->n_numbers : 0;
}

bool argument_require(const Gpufeed__Transform *given, const char *name, struct error *error)
{
    return argument_find(given, name) || fail(error, ERROR_INVALID, "%s must be given", name);
}

bool argument_numbers(const Gpufeed__Transform *given, const char *name, size_t count,
                      double lowest, double highest, double *numbers, struct error *error)
{
    const Gpufeed__Argument *argument = argument_find(given, name);
    if (!argument) {
        return true;
    }
    if (argument->n_numbers != count) {
        return fail(error, ERROR_INVALID, "%s must be %zu number%s", name, count,
                    count == 1 ? "" : "s");
    }
    for (size_t index = 0; index < count; index++) {
        const double number = argument->numbers[index];
        if (!(number >= lowest && number <= highest)) {
            return fail(error, ERROR_INVALID, "%s must be from %.10g to %.10g, not %.10g", name,
                        lowest, highest, number);
        }
        if (numbers) {
            numbers[index] = number;
        }
    }
    return true;
}

bool argument_integers(const Gpufeed__Transform *given, const char *name, size_t count,
                       int32_t lowest, int32_t highest, int32_t *integers, struct error *error)
{
    const Gpufeed__Argument *argument = argument_find(given, name);
    if (!argument_numbers(given, name, count, lowest, highest, NULL, error)) {
        return false;
    }
    for (size_t index = 0; argument && index < count; index++) {
        integers[index] = (int32_t)argument->numbers[index];
        if (integers[index] != argument->numbers[index]) {
            return fail(error, ERROR_INVALID, "%s must be in whole numbers, not %g", name,
                        argument->numbers[index]);
        }
    }
    return true;
}

bool argument_flag(const Gpufeed__Transform *given, const char *name, bool *flag,
                   struct error *error)
{
    int32_t number = *flag;
    bool is_read = argument_integers(given, name, 1, 0, 1, &number, error);
    *flag = number;
    return is_read || fail(error, ERROR_INVALID, "%s must be true or false", name);
}

bool argument_range(const Gpufeed__Transform *given, const char *name, double lowest,
                    double highest, double range[2], struct error *error)
{
    return argument_numbers(given, name, 2, lowest, highest, range, error) &&
           (range[0] <= range[1] ||
            fail(error, ERROR_INVALID, "%s must be (least, most), not (%g, %g)", name, range[0],
                 range[1]));
}

bool argument_spread(const Gpufeed__Transform *given, const char *name, double middle,
                     double lowest, double highest, double range[2], struct error *error)
{
    if (argument_count(given, name) != 1) {
        return argument_range(given, name, lowest, highest, range, error);
    }
    double spread = 0;
    bool is_read = argument_numbers(given, name, 1, 0, highest - middle, &spread, error);
    range[0] = fmax(middle - spread, lowest);
    range[1] = middle + spread;
    return is_read;
}

bool argument_word(const Gpufeed__Transform *given, const char *name, const char *const *words,
                   unsigned *choice, struct error *error)
{
    const Gpufeed__Argument *argument = argument_find(given, name);
    if (!argument) {
        return true;
    }
    for (*choice = 0; words[*choice]; ++*choice) {
        if (!strcmp(words[*choice], argument->text)) {
            return true;
        }
    }
    error_set(error, ERROR_INVALID, "%s must be '%s'", name, words[0]);
    for (size_t index = 1; words[index]; index++) {
        error_append(error, "%s '%s'", words[index + 1] ? "," : " or", words[index]);
    }
    error_append(error, ", not '%s'", argument->text);
    return false;
}

bool argument_size(const Gpufeed__Transform *given, const char *name, struct image_size *size,
                   struct error *error)
{
    if (!argument_find(given, name)) {
        return true;
    }
    size_t count = argument_count(given, name);
    int32_t lengths[2] = {0};
    if (count != 1 && count != 2) {
        return fail(error, ERROR_INVALID, "%s must be a number or (height, width)", name);
    }
    bool is_read = argument_integers(given, name, count, 1, IMAGE_SIDE_MAX, lengths, error);
    *size = (struct image_size){lengths[0], lengths[count - 1], count};
    return is_read;
}

bool argument_filter(const struct chain *chain, const Gpufeed__Transform *given,
                     enum interpolation *interpolation, struct error *error)
{
    static const char *const words[] = {"nearest", "nearest-exact", "bilinear", "bicubic", NULL};
    static const enum interpolation meanings[] = {INTERPOLATE_NEAREST, INTERPOLATE_NEAREST_EXACT,
                                                  INTERPOLATE_BILINEAR, INTERPOLATE_BICUBIC};
    unsigned choice = 0;
    bool antialias = true;
    if (!argument_word(given, "interpolation", words, &choice, error) ||
        !argument_flag(given, "antialias", &antialias, error)) {
        return false;
    }
    *interpolation = argument_find(given, "interpolation") ? meanings[choice] : *interpolation;
    if (*interpolation >= INTERPOLATE_NEAREST) {
        return true;
    }
    if (chain->is_mask) {
        /* It stays in line with the smooth image, as the plain kind does not. */
        *interpolation = INTERPOLATE_NEAREST_EXACT;
        return true;
    }
    if (!antialias && *interpolation == INTERPOLATE_BICUBIC) {
        return fail(error, ERROR_INVALID, "for 'bicubic', antialias must be on, as in Pillow");
    }
    *interpolation = antialias ? *interpolation : INTERPOLATE_ALIASED;
    return chain_check_smooth(chain, error);
}

static bool type_holds(enum dtype type, double value)
{
    return !is_integer(type) || (fabs(value) <= INTEGER_FILL_MAX &&
                                 (double)integer_from_double(type, value) == trunc(value));
}

bool argument_fill(const struct chain *chain, const Gpufeed__Transform *given, const char *name,
                   uint32_t rank, struct fill *fill, struct error *error)
{
    const Gpufeed__Argument *argument = argument_find(given, name);
    const struct shape *shape = &chain->recipe->shape;
    if (!argument) {
        return true;
    }
    const int64_t channels = shape->rank > rank ? shape->sizes[shape->rank - 1] : 1;
    if (!argument->n_numbers ||
        (argument->n_numbers != 1 && (int64_t)argument->n_numbers != channels)) {
        return fail(error, ERROR_INVALID,
                    "%s must be one number, or one for each channel of shape %s", name,
                    shape_text(shape).text);
    }
    for (size_t index = 0; index < argument->n_numbers; index++) {
        if (!type_holds(shape->dtype, argument->numbers[index])) {
            return fail(error, ERROR_INVALID, "%s cannot be %g, which is no %s%s", name,
                        argument->numbers[index], dtypes[shape->dtype].name,
                        chain->is_mask ? "; give each field its own, in a dict by name" : "");
        }
    }
    *fill = (struct fill){argument->numbers, argument->n_numbers};
    return true;
}
