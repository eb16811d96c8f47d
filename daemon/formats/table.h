/* What a format gives to the table in format.c. */
#pragma once

#include "daemon/formats/catalog.h"
#include "daemon/formats/source.h"

struct format {
    const char *name;
    const char *description;    /* for messages: "an npy file" */
    const char *const *endings; /* of its files' names, up to a NULL */
    bool may_be_gzipped;

    bool (*recognizes)(const struct source *source);

    /* Adds the fields. The catalog has the file already, and the caller names it in errors. */
    bool (*scan)(struct catalog *catalog, struct source *source, struct error *error);
};

/* Whether the name has one of the format's endings, in any letter case. */
bool format_claims(const struct format *format, const char *name);

/* The format that a name suggests, with or without ".gz" after it, or NULL. */
const struct format *format_suggested(const char *name);
