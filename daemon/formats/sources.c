#include "daemon/formats/sources.h"

#include "base/crew.h"
#include "base/memory.h"
#include "daemon/formats/concatenate.h"
#include "daemon/formats/stores.h"
#include "daemon/formats/unwrap.h"
#include "kernels/mix.h"

#include <stdlib.h>

struct crew {
    struct catalog *listing;
    const struct format *format;
    struct catalog **scanned;
    _Atomic size_t next;
    _Atomic uint64_t bytes; /* of those catalogs */

    /* Sources are begun in order, so the first that is bad is always among those tried. */
    pthread_mutex_t mutex;
    _Atomic size_t failed;
    struct error error;
};

static bool scan_opened(const struct crew *crew, struct catalog *catalog, struct source *source,
                        struct error *error)
{
    const struct format *format =
        format_recognize(source, catalog_name(crew->listing, source->stream.file), error);
    if (format && format != crew->format) {
        return fail(error, ERROR_DATA, "it is %s, but the first of the files is %s",
                    format->description, crew->format->description);
    }
    if (!format || !format->scan(catalog, source, error) ||
        !unwrap_fields(catalog, source, error)) {
        return false;
    }
    catalog->fingerprint = source_fingerprint(source);
    return true;
}

static bool scan_source(const struct crew *crew, struct catalog *catalog, size_t file,
                        struct error *error)
{
    if (crew->format->scan_store) {
        const struct store store = stores_find(crew->listing, file);
        return crew->format->scan_store(catalog, crew->listing, store, error);
    }
    struct source source;
    if (!source_open(&source, crew->listing, file, error)) {
        return false;
    }
    const bool is_scanned = scan_opened(crew, catalog, &source, error);
    source_close(&source);
    return is_scanned;
}

static bool scan_one(struct crew *crew, size_t file, struct error *error)
{
    struct catalog *catalog = catalog_create("", error);
    crew->scanned[file] = catalog;
    if (!catalog) {
        return false;
    }
    catalog->watch = crew->listing->watch;
    const bool is_scanned = scan_source(crew, catalog, file, error);
    catalog->watch->sources_read++;
    const struct ledger *ledger = catalog->watch->ledger;
    crew->bytes += catalog_bytes(catalog);
    return is_scanned && (crew->bytes <= ledger->budget ||
                          fail(error, ERROR_MEMORY,
                               "the list of the samples so far passes the host's budget of %s; "
                               "start the daemon with a larger %s",
                               size_text(ledger->budget).text, ledger->option));
}

static void *work(void *context)
{
    struct crew *crew = context;
    struct error error;
    for (size_t file = crew->next++; file < crew->failed; file = crew->next++) {
        if (scan_one(crew, file, &error)) {
            continue;
        }
        pthread_mutex_lock(&crew->mutex);
        if (file < crew->failed) {
            crew->failed = file;
            crew->error = error;
        }
        pthread_mutex_unlock(&crew->mutex);
    }
    return NULL;
}

bool sources_scan(struct catalog *catalog, const struct format *format, struct error *error)
{
    const size_t count = catalog->source_count;
    struct crew crew = {
        .listing = catalog,
        .format = format,
        .scanned = allocate(count, sizeof(struct catalog *), error),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .failed = count,
    };
    if (!crew.scanned) {
        return false;
    }
    catalog->watch->sources = count;
    crew_run((unsigned)MIN(catalog->watch->threads, count), work, &crew);

    bool is_done = crew.failed == count && concatenate(catalog, format, crew.scanned, error);
    if (crew.failed < count) {
        *error = crew.error;
        catalog_blame(catalog, crew.failed, error);
    }
    for (size_t file = 0; file < count; file++) {
        catalog->fingerprint =
            mix_in(catalog->fingerprint, is_done ? crew.scanned[file]->fingerprint : 0);
        catalog_destroy(crew.scanned[file]);
    }
    free((void *)crew.scanned);
    return is_done;
}
