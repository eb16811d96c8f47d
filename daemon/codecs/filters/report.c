/* What all decompressors say of bad data. */
#include "daemon/codecs/filters.h"

#include <inttypes.h>

void filter_report_damage(const char *method, struct error *error)
{
    error_set(error, ERROR_DATA, "the %s data is damaged or cut off; replace the file", method);
}

void filter_report_excess(const char *method, const struct filtered *chunk, struct error *error)
{
    error_set(error, ERROR_DATA,
              "the %s data holds more than the %" PRIu64 " bytes of a chunk; replace the file",
              method, chunk->plain_bytes);
}
