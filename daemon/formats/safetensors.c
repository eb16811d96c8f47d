/* The size of a header in 8 bytes, the header in JSON, and then the tensors end to end. */
#include "daemon/formats/array.h"
#include "daemon/formats/table.h"

#include "base/memory.h"
#include "base/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEADER_BYTES_MAX = 100 * 1000 * 1000, /* the format's own limit */
    HEADER_VALUES_MAX = 250 * 1000,       /* each costs the parser up to 300 bytes */
    HEADER_START = sizeof(uint64_t),
};

static const char *const type_names[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",   [DTYPE_UINT8] = "U8",      [DTYPE_UINT16] = "U16",
    [DTYPE_UINT32] = "U32",  [DTYPE_UINT64] = "U64",    [DTYPE_INT8] = "I8",
    [DTYPE_INT16] = "I16",   [DTYPE_INT32] = "I32",     [DTYPE_INT64] = "I64",
    [DTYPE_FLOAT16] = "F16", [DTYPE_BFLOAT16] = "BF16", [DTYPE_FLOAT32] = "F32",
    [DTYPE_FLOAT64] = "F64", [DTYPE_COMPLEX64] = "C64",
};

/* It borrows from the parsed header. Offsets count from the header's end. */
struct tensor {
    const char *name;
    const char *type;
    json_t *shape;
    uint64_t begin;
    uint64_t end;
};

static uint64_t header_size(const struct source *source)
{
    uint64_t size = 0;
    memcpy(&size, source->head, sizeof size);
    return size;
}

/* There is no magic, and a TFRecord begins with a size too. But only here does text follow. */
static bool recognizes(const struct source *source)
{
    const uint64_t size = header_size(source);
    if (size < strlen("{}") || size > UINT32_MAX || source->head[HEADER_START] != '{') {
        return false;
    }
    const size_t end = MIN(source->head_size, HEADER_START + size);
    bool is_first = true;
    for (size_t place = HEADER_START + 1; place < end; place++) {
        const uint8_t byte = source->head[place];
        if (isspace(byte)) {
            continue;
        }
        if (byte < ' ' || (is_first && byte != '"' && byte != '}')) {
            return false;
        }
        is_first = false;
    }
    return true;
}

static uint64_t count_values(const struct buffer *text)
{
    uint64_t count = 0;
    bool is_quoted = false;
    for (uint64_t place = 0; place < text->size; place++) {
        const uint8_t byte = text->data[place];
        place += byte == '\\';
        is_quoted ^= byte == '"';
        count += !is_quoted && (byte == ',' || byte == '[' || byte == '{');
    }
    return count;
}

static json_t *parse(const struct buffer *text, struct error *error)
{
    if (count_values(text) > HEADER_VALUES_MAX) {
        error_set(error, ERROR_DATA,
                  "the header is past the limit of %d values; stack the samples in a few tensors",
                  HEADER_VALUES_MAX);
        return NULL;
    }
    json_error_t problem = {0};
    json_t *header = json_loadb((const char *)text->data, text->size,
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (header) {
        return header;
    }
    /* Jansson gives no reason for most allocations that fail. */
    if (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory) {
        error_set(error, ERROR_MEMORY, "out of memory");
    } else {
        error_set(error, ERROR_DATA, "the header is damaged (%s); replace the file", problem.text);
    }
    return NULL;
}

/* Leaves the stream where the tensors begin. */
static bool read_header(struct source *source, json_t **header, struct error *error)
{
    const uint64_t size = header_size(source);
    if (size > HEADER_BYTES_MAX) {
        return fail(error, ERROR_DATA,
                    "the header claims %" PRIu64 " bytes, past the limit of %d; replace the file",
                    size, HEADER_BYTES_MAX);
    }
    if (HEADER_START + size > source->size) {
        return fail(error, ERROR_DATA,
                    "the header is cut off after %" PRIu64 " bytes; replace the file",
                    source->size);
    }
    struct buffer text;
    if (!source_seek(source, HEADER_START, error) ||
        !buffer_create(&text, source->listing->watch->ledger, size, error)) {
        return false;
    }
    *header = stream_read(&source->stream, text.data, size, error) ? parse(&text, error) : NULL;
    buffer_destroy(&text);
    return *header != NULL;
}

static bool drop_metadata(json_t *header, struct error *error)
{
    json_t *metadata = json_object_get(header, "__metadata__");
    bool is_valid = !metadata || json_is_null(metadata) || json_is_object(metadata);
    for (void *entry = json_object_iter(metadata); entry;
         entry = json_object_iter_next(metadata, entry)) {
        is_valid &= json_is_string(json_object_iter_value(entry));
    }
    json_object_del(header, "__metadata__");
    return is_valid || fail(error, ERROR_DATA,
                            "the header's __metadata__ is not a map of strings; replace the file");
}

static bool is_list_of_sizes(const json_t *list)
{
    for (size_t index = 0; index < json_array_size(list); index++) {
        const json_t *size = json_array_get(list, index);
        if (!json_is_integer(size) || json_integer_value(size) < 0) {
            return false;
        }
    }
    return json_is_array(list);
}

static uint64_t size_at(const json_t *list, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(list, index));
}

static bool list_tensors(json_t *header, struct tensor *tensor, struct error *error)
{
    for (void *entry = json_object_iter(header); entry;
         entry = json_object_iter_next(header, entry)) {
        const json_t *description = json_object_iter_value(entry);
        const json_t *offsets = json_object_get(description, "data_offsets");
        *tensor = (struct tensor){
            .name = json_object_iter_key(entry),
            .type = json_string_value(json_object_get(description, "dtype")),
            .shape = json_object_get(description, "shape"),
            .begin = size_at(offsets, 0),
            .end = size_at(offsets, 1),
        };
        if (!tensor->type || !is_list_of_sizes(tensor->shape) || !is_list_of_sizes(offsets) ||
            json_array_size(offsets) != 2 || tensor->begin > tensor->end) {
            return fail(error, ERROR_DATA,
                        "tensor '%s' lacks a valid dtype, shape or data_offsets; replace the file",
                        tensor->name);
        }
        tensor++;
    }
    return true;
}

static int compare_places(const void *one, const void *other)
{
    const struct tensor *left = one;
    const struct tensor *right = other;
    if (left->begin != right->begin) {
        return left->begin < right->begin ? -1 : 1;
    }
    return (left->end > right->end) - (left->end < right->end);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct tensor *)left)->name, ((const struct tensor *)right)->name);
}

/* The format has every byte belong to exactly one tensor. */
static bool check_places(struct tensor *tensors, size_t count, const struct stream *stream,
                         struct error *error)
{
    qsort(tensors, count, sizeof *tensors, compare_places);
    uint64_t end = 0;
    for (const struct tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        if (tensor->begin != end) {
            return fail(error, ERROR_DATA, "tensor '%s' %s; replace the file", tensor->name,
                        tensor->begin < end ? "overlaps another" : "has a gap before it");
        }
        end = tensor->end;
    }
    if (stream->position + end < stream->size) {
        return fail(error, ERROR_DATA,
                    "its last %" PRIu64 " bytes belong to no tensor; replace the file",
                    stream->size - stream->position - end);
    }
    return stream_check_room(stream, end, error);
}

static bool find_type(const char *name, enum dtype *dtype)
{
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype) {
        if (type_names[*dtype] && !strcmp(type_names[*dtype], name)) {
            return true;
        }
    }
    return false;
}

static bool add_tensor(struct catalog *catalog, const struct tensor *tensor, struct stream stream,
                       struct error *error)
{
    struct member element = {0};
    if (!find_type(tensor->type, &element.dtype)) {
        char problem[128];
        snprintf(problem, sizeof problem,
                 "has the type %.32s, which is not read; save it as F16, BF16 or U8", tensor->type);
        return catalog_add_problem(catalog, tensor->name, problem, error);
    }
    element.bytes = dtypes[element.dtype].size;

    /* Axes past those that an array can have make no field anyway. */
    const size_t rank = json_array_size(tensor->shape);
    struct array array = {.axes.count = (uint32_t)MIN(rank, AXES_MAX), .item_bytes = element.bytes};
    for (uint32_t axis = 0; axis < array.axes.count; axis++) {
        array.axes.sizes[axis] = size_at(tensor->shape, axis);
    }
    uint64_t bytes = element.bytes;
    if (rank <= AXES_MAX &&
        (!axes_scale(&array.axes, &bytes) || bytes != tensor->end - tensor->begin)) {
        return fail(error, ERROR_DATA,
                    "tensor '%s' has %" PRIu64
                    " bytes, which do not match its shape and type; replace the file",
                    tensor->name, tensor->end - tensor->begin);
    }
    stream.position += tensor->begin;
    return array_add_field(catalog, tensor->name, &stream, &array, &element, error);
}

static bool add_tensors(struct catalog *catalog, json_t *header, const struct stream *stream,
                        struct error *error)
{
    const size_t count = json_object_size(header);
    if (count == 0) {
        return fail(error, ERROR_DATA, "it is a safetensors file with no tensors in it");
    }
    struct tensor *tensors = allocate(count, sizeof *tensors, error);
    if (!tensors) {
        return false;
    }
    bool is_done =
        list_tensors(header, tensors, error) && check_places(tensors, count, stream, error);
    if (is_done) {
        /* The order in the file goes by type and by writer. */
        qsort(tensors, count, sizeof *tensors, compare_names);
    }
    for (size_t index = 0; is_done && index < count; index++) {
        is_done = add_tensor(catalog, &tensors[index], *stream, error);
    }
    free(tensors);
    return is_done;
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    json_t *header = NULL;
    const bool is_done = read_header(source, &header, error) && drop_metadata(header, error) &&
                         add_tensors(catalog, header, &source->stream, error);
    json_decref(header);
    return is_done;
}

const struct format format_safetensors = {
    .name = "safetensors",
    .description = "a safetensors file",
    .endings = (const char *const[]){".safetensors", NULL},
    .options = OPTION_SPLIT,
    .fills_folders = true,
    .recognizes = recognizes,
    .scan = scan,
};
