/* A Zarr array's element type and fill value. */
#include "daemon/formats/zarr/zarr.h"
#include "kernels/element.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool zarr_find_type(const char *text, enum dtype *dtype, bool *is_big_endian)
{
    *is_big_endian = false;
    if (dtype_from_name(text, dtype)) {
        return true;
    }
    const char *code = *text && strchr("<>|=", *text) ? text + 1 : text;
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype) {
        /* "V2" is any two bytes. */
        if (*dtype != DTYPE_BFLOAT16 && !strcmp(dtypes[*dtype].typestr + 1, code)) {
            *is_big_endian = *text == '>' && dtypes[*dtype].size > 1;
            return true;
        }
    }
    return false;
}

/* Version 2 has a letter after the byte order, and version 3 has words. */
static const char *describe_type(const char *name)
{
    const int letter = *name && strchr("<>|", *name) ? name[1] : 0;
    if (letter == 'S' || letter == 'U' || strstr(name, "string") || strstr(name, "utf")) {
        return "strings";
    }
    if (letter == 'M' || letter == 'm' || strstr(name, "time")) {
        return "dates or durations";
    }
    return letter == 'O' ? "strings or Python objects" : "elements that gpufeed does not read";
}

bool zarr_parse_type(const json_t *type, struct grid *grid, struct error *problem)
{
    if (json_is_array(type)) {
        return fail(problem, ERROR_DATA, "holds records; save each member as an array");
    }
    const char *name = zarr_name(type);
    return zarr_find_type(name, &grid->dtype, &grid->is_big_endian) ||
           fail(problem, ERROR_DATA, "holds %s (type '%.64s')" USE_NUMBERS, describe_type(name),
                name);
}

/* Writers are loose here: 0.0, "0" and false all occur. */
static bool parse_magnitude(const json_t *value, uint64_t *magnitude, bool *is_negative)
{
    if (json_is_string(value)) {
        const char *digits = json_string_value(value);
        *is_negative = *digits == '-';
        digits += *is_negative;
        errno = 0;
        *magnitude = strtoull(digits, NULL, 10);
        return !errno && *digits && !digits[strspn(digits, "0123456789")];
    }
    *is_negative = json_number_value(value) < 0;
    if (json_is_real(value)) {
        const double size = fabs(json_real_value(value));
        *magnitude = size < 0x1p64 ? (uint64_t)size : 0;
        return (double)*magnitude == size;
    }
    *magnitude = json_is_true(value) ? 1 : (uint64_t)llabs(json_integer_value(value));
    return json_is_integer(value) || json_is_boolean(value);
}

static bool parse_integer(const json_t *value, const struct dtype_traits *type, uint64_t *bits)
{
    uint64_t magnitude = 0;
    bool is_negative = false;
    if (!parse_magnitude(value, &magnitude, &is_negative)) {
        return false;
    }
    *bits = is_negative ? -magnitude : magnitude;
    const uint64_t largest = type->kind == KIND_BOOL ? 1 : UINT64_MAX >> (64 - 8 * type->size);
    if (type->kind == KIND_SIGNED) {
        return magnitude <= largest / 2 + is_negative;
    }
    return magnitude <= (is_negative ? 0 : largest);
}

/* An inexact result gets an odd last bit, so that rounding it again is as good as rounding once. */
static float round_to_odd(double value)
{
    const float nearest = (float)value;
    if (!isfinite(nearest) || nearest == value) {
        return nearest;
    }
    return float_of_bits((bits_of_float(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

static uint64_t encode_float(double value, enum dtype_kind kind, uint32_t width)
{
    if (width == 2) {
        const float narrow = round_to_odd(value);
        return kind == KIND_BFLOAT ? bfloat_from_float(narrow) : half_from_float(narrow);
    }
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return width == 4 ? bits_of_float((float)value) : bits;
}

static bool parse_float(const json_t *value, enum dtype_kind kind, uint32_t width, uint64_t *bits)
{
    const char *text = json_string_value(value);
    if (!text) {
        *bits = encode_float(json_is_true(value) ? 1 : json_number_value(value), kind, width);
        return json_is_number(value) || json_is_boolean(value);
    }
    char *end = NULL;
    if (!strncmp(text, "0x", 2)) {
        *bits = strtoull(text, &end, 16);
        return !*end && strlen(text) == 2 + 2 * width;
    }
    /* strtod knows "NaN" and "Infinity". */
    *bits = encode_float(strtod(text, &end), kind, width);
    return *text && !*end;
}

static bool parse_part(const json_t *value, struct grid *grid, uint32_t offset, uint32_t width)
{
    const struct dtype_traits *type = &dtypes[grid->dtype];
    uint64_t bits = 0;
    const bool is_valid = is_integer(grid->dtype) ? parse_integer(value, type, &bits)
                                                  : parse_float(value, type->kind, width, &bits);
    for (uint32_t byte = 0; byte < width; byte++) {
        const uint32_t place = grid->is_big_endian ? width - 1 - byte : byte;
        grid->fill[offset + place] = (uint8_t)(bits >> (8 * byte));
    }
    return is_valid;
}

static bool parse_element(const json_t *value, struct grid *grid)
{
    const struct dtype_traits *type = &dtypes[grid->dtype];
    if (type->kind != KIND_COMPLEX) {
        return parse_part(value, grid, 0, type->size);
    }
    const uint32_t width = type->size / 2;
    if (json_array_size(value) != 2) {
        return parse_part(value, grid, 0, width);
    }
    return parse_part(json_array_get(value, 0), grid, 0, width) &&
           parse_part(json_array_get(value, 1), grid, width, width);
}

bool zarr_parse_fill(const json_t *value, struct grid *grid, struct error *problem)
{
    /* With none, zarr-python reads zeros. */
    return !value || json_is_null(value) || parse_element(value, grid) ||
           fail(problem, ERROR_DATA, "has a 'fill_value' that is no %s; mend its metadata",
                dtypes[grid->dtype].name);
}
