#include "daemon/cache/windows.h"

#include "base/memory.h"
#include "daemon/cache/table.h"
#include "daemon/formats/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

static size_t count_runs(const struct field *tokens)
{
    return MAX(tokens->part_count, 1);
}

static const struct field *run_of(const struct field *tokens, size_t index)
{
    return tokens->part_count ? &tokens->parts[index] : tokens;
}

static bool check_tokens(const struct field *field, struct error *error)
{
    if (field->problem) {
        return fail(error, ERROR_DATA, "field '%s' %s", field->name, field->problem);
    }
    if (field->encoding.shape.rank) {
        return fail(error, ERROR_INVALID,
                    "`window` cuts up an array of one axis, but field '%s' has rows of shape %s",
                    field->name, shape_text(&field->encoding.shape).text);
    }
    return field->layout != LAYOUT_WHOLE ||
           fail(error, ERROR_INVALID,
                "`window` cannot cut up field '%s', which is compressed whole", field->name);
}

/* Returns the tokens of the longest run. */
static uint64_t count_windows(struct windows *windows)
{
    const struct field *tokens = windows->base->field;
    uint64_t longest = 0;
    for (size_t index = 0; index < count_runs(tokens); index++) {
        const uint64_t length = run_of(tokens, index)->rows;
        windows->firsts[index] = windows->field.rows;
        windows->field.rows +=
            length < windows->window ? 0 : (length - windows->window) / windows->stride + 1;
        longest = MAX(longest, length);
    }
    return longest;
}

static struct windows *create(struct column *base, uint64_t window, uint64_t stride,
                              struct error *error)
{
    const size_t bytes = sizeof(struct windows) + count_runs(base->field) * sizeof(uint64_t);
    struct windows *windows = allocate(1, bytes, error);
    if (!windows) {
        return NULL;
    }
    windows->base = base;
    windows->window = window;
    windows->stride = stride;
    windows->field.name = base->field->name;
    windows->field.encoding.shape =
        (struct shape){base->field->encoding.shape.dtype, 1, {(int64_t)window}};
    windows->column = (struct column){
        .dataset = base->dataset,
        .field = &windows->field,
        .is_dense = true,
        .row_bytes = window * base->row_bytes,
        .stored_bytes = base->stored_bytes,
        .windows = windows,
    };
    const uint64_t longest = count_windows(windows);
    if (!windows->field.rows) {
        error_set(error, ERROR_INVALID,
                  "a window of %" PRIu64 " does not fit in its %" PRIu64 " tokens", window,
                  longest);
        free(windows);
        return NULL;
    }
    LL_PREPEND(base->dataset->windows, windows);
    return windows;
}

static bool is_in_a_table(const struct windows *windows)
{
    const struct table *table = NULL;
    DL_FOREACH(windows->base->dataset->cache->tables, table) {
        for (size_t index = 0; index < table->member_count; index++) {
            if (table->members[index].column == &windows->column) {
                return true;
            }
        }
    }
    return false;
}

static void forget_unused(struct dataset *dataset)
{
    struct windows *windows = NULL;
    struct windows *following = NULL;
    LL_FOREACH_SAFE(dataset->windows, windows, following) {
        if (!is_in_a_table(windows)) {
            LL_DELETE(dataset->windows, windows);
            free(windows);
        }
    }
}

struct column *windows_find(struct column *base, uint64_t window, uint64_t stride,
                            struct error *error)
{
    stride = stride ? stride : window;
    struct windows *windows = NULL;
    LL_FOREACH(base->dataset->windows, windows) {
        if (windows->base == base && windows->window == window && windows->stride == stride) {
            return &windows->column;
        }
    }
    forget_unused(base->dataset);
    windows = check_tokens(base->field, error) ? create(base, window, stride, error) : NULL;
    if (!windows) {
        error_prefix(error, "%s", base->dataset->name);
    }
    return windows ? &windows->column : NULL;
}

void windows_destroy_all(struct dataset *dataset)
{
    struct windows *windows = NULL;
    struct windows *following = NULL;
    LL_FOREACH_SAFE(dataset->windows, windows, following) {
        free(windows);
    }
}

uint64_t windows_start(const struct windows *windows, uint64_t row)
{
    const struct field *tokens = windows->base->field;
    const size_t run =
        run_of_row(windows->firsts, sizeof *windows->firsts, count_runs(tokens), row);
    return run_of(tokens, run)->first_row + (row - windows->firsts[run]) * windows->stride;
}
