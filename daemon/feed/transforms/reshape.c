#include "daemon/feed/transforms/transform.h"

static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    const struct shape *before = &chain->recipe->shape;
    const size_t rank = argument_count(given, "shape");
    int32_t sizes[SAMPLE_RANK_MAX];
    uint64_t elements = 0;
    if (chain->is_mask) {
        return fail(error, ERROR_INVALID,
                    "fields cannot share it; give it to each under its own name");
    }
    if (chain->recipe->channel_order != CHANNELS_LAST) {
        return fail(error, ERROR_INVALID,
                    "it sees samples with their channels last, so it must come before "
                    "ChannelsFirst");
    }
    if (!shape_bytes(before, 1, &elements)) {
        return fail(error, ERROR_INVALID,
                    "it takes samples of one shape, not %s; put Resize or a crop first",
                    shape_text(before).text);
    }
    if (rank > SAMPLE_RANK_MAX) {
        return fail(error, ERROR_INVALID, "a sample has at most %d axes", SAMPLE_RANK_MAX);
    }
    if (!argument_require(given, "shape", error) ||
        !argument_integers(given, "shape", rank, -1, TRANSFORMED_ELEMENTS_MAX, sizes, error)) {
        return false;
    }

    uint64_t left = elements / dtypes[before->dtype].size;
    struct shape after = {.dtype = before->dtype, .rank = (uint32_t)rank};
    int64_t *open = NULL;
    bool fits = left > 0;
    for (size_t axis = 0; axis < rank; axis++) {
        after.sizes[axis] = sizes[axis];
        if (sizes[axis] == -1 && !open) {
            open = &after.sizes[axis];
        } else {
            fits = fits && sizes[axis] > 0 && left % (uint64_t)sizes[axis] == 0;
            left /= fits ? (uint64_t)sizes[axis] : 1;
        }
    }
    if (!fits || (!open && left != 1)) {
        return fail(error, ERROR_INVALID,
                    "shape must have as many elements as one sample of %s, and may have one -1",
                    shape_text(before).text);
    }
    if (open) {
        *open = (int64_t)left;
    }
    fuse_reshape(chain->recipe, &after);
    return true;
}

const struct transform transform_reshape = {"Reshape", ROLE_LAYOUT, {"shape"}, add};
