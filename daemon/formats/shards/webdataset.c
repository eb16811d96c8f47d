/* A tar file in which the neighbours KEY.jpg, KEY.cls and so on are one sample. */
#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/decimal.h"
#include "daemon/formats/images.h"
#include "daemon/formats/shards/collector.h"
#include "daemon/formats/shards/image_members.h"
#include "daemon/formats/shards/npy_sample.h"
#include "daemon/formats/shards/shards.h"
#include "daemon/formats/shards/tar.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

extern const struct format format_webdataset;

enum {
    MEMBER_NAME_MAX = 4096,
    HEAD_BYTES = 2048, /* of a member; it holds any npy header that has no records */
};

enum member_kind {
    MEMBER_BYTES,
    MEMBER_IMAGE,
    MEMBER_INTEGER,
    MEMBER_ARRAY,
};

struct name {
    char key[MEMBER_NAME_MAX + 1];
    const char *extension; /* in lower case; it lies after the key */
};

struct shard {
    struct catalog *catalog;
    struct tar tar;
    struct collector collector;
    /* From keys to their last rows. Few shards need it, so it is filled when it is asked. */
    json_t *rows;
    size_t indexed;
};

/* As "__meta__/x.json". */
static bool is_metadata(const char *path)
{
    const size_t length = strcspn(path, "/");
    return length >= 4 && !strncmp(path, "__", 2) && !strncmp(path + length - 2, "__", 2);
}

/* The key ends at the first dot after the last slash. False for what is no sample's member. */
static bool split_name(const char *path, struct name *name)
{
    const size_t length = strlen(path);
    const char *file = basename(path);
    const char *dot = strchr(file, '.');
    if (!dot || dot == file || !dot[1] || is_metadata(path) || length > MEMBER_NAME_MAX) {
        return false;
    }
    memcpy(name->key, path, length + 1);
    char *extension = name->key + (dot - path);
    *extension++ = '\0';
    name->extension = extension;
    for (; *extension; extension++) {
        *extension = (char)tolower((unsigned char)*extension);
    }
    return true;
}

static enum member_kind kind_of(const char *path)
{
    static const char *const integers[] = {".cls",   ".cls2", ".class", ".count",
                                           ".index", ".inx",  ".id"};
    const char *ending = strrchr(path, '.');
    for (size_t index = 0; index < COUNT_OF(integers); index++) {
        if (!strcasecmp(ending, integers[index])) {
            return MEMBER_INTEGER;
        }
    }
    if (!strcasecmp(ending, ".npy")) {
        return MEMBER_ARRAY;
    }
    return format_claims(&format_images, path) ? MEMBER_IMAGE : MEMBER_BYTES;
}

static bool index_keys(struct shard *shard, struct error *error)
{
    for (; shard->indexed < shard->catalog->key_count; shard->indexed++) {
        const char *key = catalog_key(shard->catalog, shard->indexed);
        if (json_object_set_new_nocheck(shard->rows, key,
                                        json_integer((json_int_t)shard->indexed)) != 0) {
            return fail(error, ERROR_MEMORY, "out of memory");
        }
    }
    return true;
}

/* Where the key has not been met, it gives a row that no series has. */
static uint64_t row_of(const struct shard *shard, const char *key)
{
    const json_t *row = json_object_get(shard->rows, key);
    return row ? (uint64_t)json_integer_value(row) : UINT64_MAX;
}

static bool has_row(const struct series *series, uint64_t row)
{
    return row < series->rows && series->extents[row].file != FILE_ABSENT;
}

static bool put_integer(struct shard *shard, struct series *series, struct extent extent,
                        const uint8_t *head, struct error *error)
{
    int64_t number = 0;
    const bool is_good = extent.bytes <= HEAD_BYTES && decimal_parse(head, extent.bytes, &number);
    const struct shape shape = {.dtype = DTYPE_INT64};
    return collector_put(&shard->collector, series, extent, &shape, is_good ? &number : NULL,
                         error);
}

/* It makes a bad sample, for the codec to explain. */
static bool put_bad_array(struct shard *shard, struct series *series, struct extent extent,
                          struct error cause, struct error *error)
{
    if (!series->complaint) {
        series->complaint =
            format_text(error, "cannot be read: sample '%s': %s",
                        catalog_key(shard->catalog, shard->collector.rows - 1), cause.message);
    }
    return series->complaint && collector_put(&shard->collector, series, extent, NULL, NULL, error);
}

static bool put_array(struct shard *shard, struct series *series, struct extent extent,
                      const uint8_t *head, struct error *error)
{
    struct npy_sample sample;
    if (!npy_sample_parse(head, MIN(extent.bytes, HEAD_BYTES), extent.bytes, &sample, error)) {
        return error->code == ERROR_DATA && put_bad_array(shard, series, extent, *error, error);
    }
    extent.length = sample.shape.rank ? (uint32_t)sample.shape.sizes[0] : 0;
    const bool is_plain = extent.bytes <= HEAD_BYTES && !sample.is_fortran && !sample.is_big_endian;
    return collector_put(&shard->collector, series, extent, &sample.shape,
                         is_plain ? head + sample.offset : NULL, error);
}

static bool put_file(struct shard *shard, struct series *series, const struct tar_member *member,
                     struct error *error)
{
    uint8_t head[HEAD_BYTES];
    const size_t head_size = series->decode ? MIN(member->bytes, sizeof head) : 0;
    struct extent extent = {0};
    if (!tar_locate(&shard->tar, member, head, head_size, &extent, error)) {
        return false;
    }
    if (series->kind == MEMBER_INTEGER) {
        return put_integer(shard, series, extent, head, error);
    }
    if (series->kind == MEMBER_ARRAY) {
        return put_array(shard, series, extent, head, error);
    }
    extent.length = (uint32_t)extent.bytes;
    return collector_put(&shard->collector, series, extent, &shape_of_bytes, NULL, error);
}

static const struct series *find_series(const struct collector *collector, const char *name)
{
    for (size_t index = 0; index < collector->count; index++) {
        if (!strcmp(collector->series[index].name, name)) {
            return &collector->series[index];
        }
    }
    return NULL;
}

static bool put_link(struct shard *shard, struct series *series, const char *link,
                     struct error *error)
{
    if (!index_keys(shard, error)) {
        return false;
    }
    struct name name;
    const struct series *target =
        split_name(link, &name) ? find_series(&shard->collector, name.extension) : NULL;
    const uint64_t row = target ? row_of(shard, name.key) : 0;
    if (!target || !has_row(target, row) || target->decode != series->decode) {
        return fail(error, ERROR_DATA,
                    "it is a hard link to '%s', which is no earlier member of its kind; pack with "
                    "--hard-dereference",
                    link);
    }
    /* Copies, since the target may be the series that grows. */
    const struct shape shape = target->shape;
    uint8_t values[VALUE_BYTES_MAX];
    if (!target->is_irregular) {
        memcpy(values, target->values + row * target->value_bytes, target->value_bytes);
    }
    series->has_empty_list |= target->has_empty_list;
    return collector_put(&shard->collector, series, target->extents[row],
                         target->has_shape || target->has_empty_list ? &shape : NULL,
                         target->is_irregular ? NULL : values, error);
}

static bool add_member(struct shard *shard, const struct tar_member *member,
                       const struct name *name, struct error *error)
{
    struct catalog *catalog = shard->catalog;
    struct collector *collector = &shard->collector;
    const bool is_new =
        !collector->rows || strcmp(name->key, catalog_key(catalog, collector->rows - 1)) != 0;
    if (is_new && (!collector_begin_sample(collector, error) ||
                   !catalog_add_key(catalog, name->key, error))) {
        return false;
    }
    struct series *series =
        collector_find(collector, name->extension, strlen(name->extension), error);
    if (!series) {
        return false;
    }
    if (series->rows == collector->rows) {
        return fail(error, ERROR_DATA, "its sample already has a '%s'; remove one of them",
                    series->name);
    }
    if (series->rows == 0) {
        static codec *const codecs[] = {
            [MEMBER_INTEGER] = codec_decimal, [MEMBER_ARRAY] = codec_npy_sample};
        series->kind = (int)kind_of(member->name);
        series->decode = codecs[series->kind];
    }
    series->image_count += series->kind == MEMBER_IMAGE;
    return member->link ? put_link(shard, series, member->link, error)
                        : put_file(shard, series, member, error);
}

static bool add_members(struct shard *shard, struct error *error)
{
    struct tar_member member;
    while (tar_next(&shard->tar, &member, error)) {
        if (!member.name) {
            return true;
        }
        if (strlen(member.name) > MEMBER_NAME_MAX) {
            return fail(error, ERROR_DATA, "a member's name has %zu bytes, and the limit is %d",
                        strlen(member.name), MEMBER_NAME_MAX);
        }
        struct name name;
        if (!(member.is_file || member.link) || !split_name(member.name, &name)) {
            shard->catalog->ignored += !member.is_folder;
        } else if (!add_member(shard, &member, &name, error)) {
            return fail_within(error, "member '%s'", member.name);
        }
    }
    return false;
}

/* tar packs a folder in no order unless it is told to, and that tears samples apart. */
static bool check_order(struct shard *shard, struct error *error)
{
    if (!index_keys(shard, error)) {
        return false;
    }
    for (size_t row = 0; row < shard->catalog->key_count; row++) {
        const char *key = catalog_key(shard->catalog, row);
        if (row_of(shard, key) != row) {
            return catalog_warn(
                shard->catalog, error,
                "the members of '%s' are not next to each other, so they make several samples; "
                "pack them with tar --sort=name",
                key);
        }
    }
    return true;
}

static bool check_samples(struct shard *shard, struct error *error)
{
    struct collector *collector = &shard->collector;
    if (collector->rows == 0 && shard->catalog->ignored > 0) {
        return fail(error, ERROR_DATA,
                    "it is a tar file with no samples, whose members are named like KEY.jpg");
    }
    bool has_gaps = false;
    for (size_t index = 0; index < collector->count; index++) {
        has_gaps |= collector->series[index].members < collector->rows;
    }
    return !has_gaps || check_order(shard, error);
}

static bool recognizes(const struct source *source)
{
    return tar_is_recognized(source) ||
           (tar_is_empty(source) && shards_is_named_as(source, &format_webdataset));
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    struct shard shard = {
        .catalog = catalog,
        .collector = {.catalog = catalog, .ledger = source->listing->watch->ledger},
        .rows = json_object(),
    };
    if (!shard.rows) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    const bool is_done = tar_open(&shard.tar, source, error) && add_members(&shard, error) &&
                         check_samples(&shard, error) &&
                         collector_add_fields(&shard.collector, error);
    tar_close(&shard.tar);
    collector_finalize(&shard.collector);
    json_decref(shard.rows);
    return is_done;
}

const struct format format_webdataset = {
    .name = "webdataset",
    .description = "a tar file",
    .endings = (const char *const[]){".tar", ".tgz", NULL},
    .options = OPTIONS_OF_IMAGES | OPTION_SPLIT,
    .may_be_gzipped = true,
    .fills_folders = true,
    .is_loose = true,
    .recognizes = recognizes,
    .scan = scan,
    .finish = image_members_unite,
};
