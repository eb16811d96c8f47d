#include "base/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SIZE_ADVICE "write it like 512MiB, 8G or 25%%"

static const char prefixes[] = "KMGTP";

/* The bytes in one `unit`, or 0 if it is not a unit. */
static uint64_t unit_bytes(const char *unit)
{
    if (!*unit || !strcasecmp(unit, "B")) {
        return 1;
    }
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    const char *rest = unit + 1 + (tolower((unsigned char)unit[1]) == 'i');
    if (!prefix || (*rest && strcasecmp(rest, "B") != 0)) {
        return 0;
    }
    return KIB << (10 * (prefix - prefixes));
}

bool amount_parse(const char *text, struct amount *amount, struct error *error)
{
    char *unit = NULL;
    double number = strtod(text, &unit);
    bool is_decimal = unit > text && unit <= text + strspn(text, " 0123456789.");
    unit += strspn(unit, " ");

    if (is_decimal && !strcmp(unit, "%") && number <= 100) {
        *amount = (struct amount){.share = number / 100};
        return true;
    }
    /* Other programs take such a number for gigabytes, megabytes or a share. */
    if (is_decimal && !*unit && number > 0 && number < (double)MIB) {
        return fail(error, ERROR_INVALID, "'%s' has no unit; " SIZE_ADVICE, text);
    }
    double bytes = number * (double)unit_bytes(unit);
    if (is_decimal && unit_bytes(unit) && bytes <= (double)SIZE_LIMIT) {
        *amount = (struct amount){.bytes = (uint64_t)bytes};
        return true;
    }
    return fail(error, ERROR_INVALID, "'%s' is not a size; " SIZE_ADVICE, text);
}

bool count_parse(const char *text, uint64_t least, uint64_t most, uint64_t *count,
                 struct error *error)
{
    *count = strtoull(text, NULL, 10);
    return (*text && !text[strspn(text, "0123456789")] && *count >= least && *count <= most) ||
           fail(error, ERROR_INVALID, "'%.64s' is not a whole number from %" PRIu64 " to %" PRIu64,
                text, least, most);
}

uint64_t amount_of(struct amount amount, uint64_t total)
{
    return amount.bytes + (uint64_t)(amount.share * (double)total);
}

struct size_text size_text(uint64_t bytes)
{
    struct size_text result;
    if (bytes < KIB) {
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
        return result;
    }
    size_t prefix = 0;
    double value = (double)bytes / 1024;
    while (value >= 1024 && prefixes[prefix + 1]) {
        value /= 1024;
        prefix++;
    }
    snprintf(result.text, sizeof result.text, "%.1f %ciB", value, prefixes[prefix]);
    return result;
}
