#include "daemon/formats/concatenate.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/promote.h"
#include "daemon/codecs/varying.h"

#include <stdlib.h>
#include <string.h>

struct merger {
    struct catalog *catalog;
    const struct format *format;
    struct catalog *const *scanned;
    bool is_loose;
};

static const char *name_of(const struct merger *merger, size_t source)
{
    return catalog_name(merger->catalog, source);
}

/* Mostly the files have their fields in one order. */
static struct field *find_field(const struct catalog *catalog, const char *name, size_t guess)
{
    bool is_right = guess < catalog->field_count && !strcmp(catalog->fields[guess].name, name);
    return is_right ? &catalog->fields[guess] : catalog_find_field(catalog, name);
}

/* Makes the field's type and shape admit the part's. */
static bool admit(const struct merger *merger, struct field *field, const struct field *part)
{
    struct shape *common = &field->encoding.shape;
    struct shape given = part->encoding.shape;
    if (field_is_images(field) != field_is_images(part) ||
        !dtype_promote(&common->dtype, given.dtype)) {
        return false;
    }
    given.dtype = common->dtype;
    if (shape_equal(common, &given)) {
        return true;
    }
    if (!merger->is_loose || !shape_widen(common, &given)) {
        return false;
    }
    for (uint32_t axis = 0; merger->format->has_volumes && axis < 3; axis++) {
        common->sizes[axis] = SIZE_VARIES;
    }
    return true;
}

static char *describe_clash(const struct merger *merger, const struct field *field,
                            const struct field *part, size_t source, struct error *error)
{
    const struct field *first = &field->parts[0];
    const struct shape *one = &first->encoding.shape;
    const struct shape *other = &part->encoding.shape;
    const bool may_stack = merger->format->options & OPTION_STACK && !merger->is_loose &&
                           one->rank == other->rank && one->dtype == other->dtype;
    return format_text(error, "is %s %s in '%s', but %s %s in '%s'; open files that agree%s",
                       field_is_images(first) ? "images" : dtypes[one->dtype].name,
                       shape_text(one).text, name_of(merger, first->source),
                       field_is_images(part) ? "images" : dtypes[other->dtype].name,
                       shape_text(other).text, name_of(merger, source),
                       may_stack ? ", or pass stack=True if each is one sample" : "");
}

static bool set_problem(struct field *field, char *problem)
{
    field->problem = problem;
    return problem != NULL;
}

/* Takes all of the part but its name, by which it is still looked for. */
static void append_part(struct field *field, struct field *part, size_t source)
{
    struct field *taken = &field->parts[field->part_count++];
    *taken = *part;
    *part = (struct field){.name = part->name, .rows = part->rows};
    taken->name = NULL;
    taken->source = (uint32_t)source;
    taken->first_row = field->rows;
    field->rows = MIN(field->rows + taken->rows, SIZE_LIMIT);
}

static uint64_t count_rows(const struct catalog *scanned)
{
    uint64_t rows = scanned->key_count;
    for (size_t index = 0; index < scanned->field_count; index++) {
        rows = MAX(rows, scanned->fields[index].rows);
    }
    return rows;
}

static bool add_source(const struct merger *merger, struct field *field, size_t source,
                       struct error *error)
{
    const struct catalog *scanned = merger->scanned[source];
    struct field *part =
        find_field(scanned, field->name, (size_t)(field - merger->catalog->fields));
    struct field absent = {
        .rows = part ? 0 : count_rows(scanned),
        .layout = LAYOUT_SAMPLES,
        .encoding.shape = field->encoding.shape,
    };
    if (!part && !merger->is_loose) {
        return set_problem(field, format_text(error, "is missing from '%s'; open files that agree",
                                              name_of(merger, source)));
    }
    if (part && part->problem && strcmp(part->problem, PROBLEM_EMPTY) != 0) {
        return set_problem(
            field, format_text(error, "in '%s' %s", name_of(merger, source), part->problem));
    }
    if (part && part->rows && !admit(merger, field, part)) {
        return set_problem(field, describe_clash(merger, field, part, source, error));
    }
    if (part ? part->rows : absent.rows) {
        append_part(field, part ? part : &absent, source);
    }
    return true;
}

static bool fill_field(const struct merger *merger, struct field *field, struct error *error)
{
    const size_t count = merger->catalog->source_count;
    field->layout = LAYOUT_PARTS;
    field->parts = allocate(count, sizeof *field->parts, error);
    for (size_t source = 0; field->parts && !field->problem && source < count; source++) {
        if (!add_source(merger, field, source, error)) {
            return false;
        }
    }
    uint64_t bytes = 0;
    const struct shape *shape = &field->encoding.shape;
    if (field->parts && !field->problem && !field->rows) {
        return set_problem(field, duplicate(PROBLEM_EMPTY, error));
    }
    if (field->parts && !field->problem && !shape_varies(shape) &&
        !shape_bytes(shape, field->rows, &bytes)) {
        return set_problem(field, duplicate(PROBLEM_SIZE, error));
    }
    return field->parts != NULL;
}

/* Each starts with the shape of the first file that has rows of it. */
static bool name_fields(struct catalog *catalog, const struct catalog *scanned, struct error *error)
{
    for (size_t index = 0; index < scanned->field_count; index++) {
        const struct field *part = &scanned->fields[index];
        struct field *field = find_field(catalog, part->name, index);
        field = field ? field : catalog_add_field(catalog, part->name, error);
        if (!field) {
            return false;
        }
        if (!field->rows && part->rows) {
            field->rows = part->rows;
            field->encoding.shape = part->encoding.shape;
            field->encoding.chain[0] = field_is_images(part) ? codec_image : NULL;
        }
    }
    return true;
}

static bool take_keys_and_remarks(const struct merger *merger, struct error *error)
{
    struct catalog *catalog = merger->catalog;
    bool has_warned = false;
    for (size_t source = 0; source < catalog->source_count; source++) {
        const struct catalog *scanned = merger->scanned[source];
        for (size_t key = 0; key < scanned->key_count; key++) {
            if (!catalog_add_key(catalog, catalog_key(scanned, key), error)) {
                return false;
            }
        }
        /* One will do: a thousand shards would say the same. */
        if (scanned->warning && !has_warned &&
            !catalog_warn(catalog, error, "%s: %s", name_of(merger, source), scanned->warning)) {
            return false;
        }
        has_warned |= scanned->warning != NULL;
        catalog->ignored += scanned->ignored;
    }
    return true;
}

bool concatenate(struct catalog *catalog, const struct format *format,
                 struct catalog *const *scanned, struct error *error)
{
    const struct merger merger = {catalog, format, scanned,
                                  format->is_loose || catalog->options.stacks};
    for (size_t source = 0; source < catalog->source_count; source++) {
        if (!name_fields(catalog, scanned[source], error)) {
            return false;
        }
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        catalog->fields[index].rows = 0;
        if (!fill_field(&merger, &catalog->fields[index], error)) {
            return false;
        }
    }
    return take_keys_and_remarks(&merger, error);
}
