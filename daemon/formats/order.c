#include "daemon/formats/order.h"

#include <stdlib.h>
#include <string.h>

/* Python reads a byte that is not UTF-8 as this character plus the byte. */
enum {
    ESCAPED_BYTES = 0xdc00
};

static bool is_continuation(unsigned char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Takes the next character of a file name, as Python decodes it. */
static uint32_t take_character(const char **text)
{
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80) {
        return bytes[0];
    }
    const int trailing = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t character = bytes[0] & (0x7fU >> trailing);
    int taken = 0;
    while (taken < trailing && is_continuation(bytes[1 + taken])) {
        character = character << 6 | (bytes[++taken] & 0x3fU);
    }
    bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
    if (is_continuation(bytes[0]) || taken < trailing || character < lowest[trailing] ||
        character > 0x10ffff || is_surrogate) {
        return ESCAPED_BYTES + bytes[0];
    }
    *text += trailing;
    return character;
}

/* Python's order of strings. It is the order of their bytes only while those are UTF-8. */
static int compare_text(const char *left, size_t left_length, const char *right,
                        size_t right_length)
{
    const char *left_end = left + left_length;
    const char *right_end = right + right_length;
    /* Neighbours mostly begin alike, and ASCII needs no decoding. */
    while (left < left_end && right < right_end && *left == *right && !(*left & 0x80)) {
        left++;
        right++;
    }
    while (left < left_end && right < right_end) {
        int difference = (int)take_character(&left) - (int)take_character(&right);
        if (difference) {
            return difference;
        }
    }
    return (left < left_end) - (right < right_end);
}

static int compare_names(const char *left, const char *right)
{
    return compare_text(left, strlen(left), right, strlen(right));
}

static int compare_classes(const void *left, const void *right)
{
    return compare_names(*(char *const *)left, *(char *const *)right);
}

static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

/* Whole paths are compared, so "a-b" comes between "a" and "a/b". */
static int compare_files(const void *left_file, const void *right_file, void *names)
{
    const char *left = (char *)names + ((const struct catalog_file *)left_file)->name;
    const char *right = (char *)names + ((const struct catalog_file *)right_file)->name;
    const size_t length = folder_length(left);
    int difference = compare_text(left, length, right, folder_length(right));
    return difference ? difference : compare_names(left + length, right + length);
}

void order_classes(struct catalog *catalog)
{
    if (catalog->class_count > 0) {
        qsort(catalog->classes, catalog->class_count, sizeof *catalog->classes, compare_classes);
    }
}

void order_files(struct catalog *catalog, size_t first)
{
    if (catalog->file_count > first) {
        qsort_r(catalog->files + first, catalog->file_count - first, sizeof *catalog->files,
                compare_files, catalog->names);
    }
}

static bool is_number(const char *text)
{
    return !text[strspn(text, "0123456789")];
}

bool order_check_numbers(struct catalog *catalog, struct error *error)
{
    char *const *classes = catalog->classes;
    for (size_t label = 0; label < catalog->class_count; label++) {
        if (!is_number(classes[label])) {
            return true;
        }
    }
    for (size_t label = 1; label < catalog->class_count; label++) {
        if (strtoull(classes[label - 1], NULL, 10) > strtoull(classes[label], NULL, 10)) {
            return catalog_warn(catalog, error,
                                "the class folders sort as text, as in torchvision, so '%s' has "
                                "label %zu and '%s' has label %zu; pad the names with zeros to "
                                "sort them as numbers",
                                classes[label - 1], label - 1, classes[label], label);
        }
    }
    return true;
}
