#include "daemon/feed/transforms/transform.h"

const Gpufeed__Argument *argument_find(const Gpufeed__Transform *given, const char *name)
{
    for (size_t index = 0; index < given->n_arguments; index++) {
        if (!strcmp(given->arguments[index]->name, name)) {
            return given->arguments[index];
        }
    }
    return NULL;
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
        numbers[index] = argument->numbers[index];
        if (!(numbers[index] >= lowest && numbers[index] <= highest)) {
            return fail(error, ERROR_INVALID, "%s must be from %g to %g, not %g", name, lowest,
                        highest, numbers[index]);
        }
    }
    return true;
}

bool argument_size(const Gpufeed__Transform *given, const char *name, struct image_size *size,
                   struct error *error)
{
    const Gpufeed__Argument *argument = argument_find(given, name);
    if (!argument) {
        return true;
    }
    size_t count = argument->n_numbers;
    double numbers[2] = {0};
    if (count != 1 && count != 2) {
        return fail(error, ERROR_INVALID, "%s must be a number or (height, width)", name);
    }
    if (!argument_numbers(given, name, count, 1, IMAGE_SIDE_MAX, numbers, error)) {
        return false;
    }
    *size = (struct image_size){(int32_t)numbers[0], (int32_t)numbers[count - 1], count};
    return (size->height == numbers[0] && size->width == numbers[count - 1]) ||
           fail(error, ERROR_INVALID, "%s must be in whole pixels", name);
}

bool argument_filter(const Gpufeed__Transform *given, struct error *error)
{
    const Gpufeed__Argument *interpolation = argument_find(given, "interpolation");
    if (interpolation && strcmp(interpolation->text, "bilinear") != 0) {
        return fail(error, ERROR_INVALID, "interpolation must be 'bilinear', not '%s'",
                    interpolation->text);
    }
    double antialias = 1;
    return argument_numbers(given, "antialias", 1, 0, 1, &antialias, error) &&
           (antialias == 1 || fail(error, ERROR_INVALID, "antialias must be on, as in Pillow"));
}
