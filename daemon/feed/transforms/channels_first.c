#include "daemon/feed/transforms/transform.h"

/* It is the output's layout, so where it stands in the chain changes nothing. */
static bool add(struct chain *chain, const Gpufeed__Transform *given, struct error *error)
{
    static const char *const formats[] = {"contiguous_format", "channels_last", "channels_last_3d",
                                          NULL};
    struct recipe *recipe = chain->recipe;
    unsigned format = 0;
    if (!argument_word(given, "memory_format", formats, &format, error)) {
        return false;
    }
    /* Losses want a mask with no axis of channels to stay so. */
    if (chain->is_mask &&
        (recipe->shape.rank < 3 || recipe->shape.rank != recipe->leader->stored.rank)) {
        return true;
    }
    if (recipe->channel_order != CHANNELS_LAST) {
        return fail(error, ERROR_INVALID, "it is in the chain twice");
    }
    recipe->channel_order = format ? CHANNELS_FIRST_BY_STRIDES : CHANNELS_FIRST;
    return true;
}

const struct transform transform_channels_first = {
    "ChannelsFirst", ROLE_LAYOUT, {"memory_format"}, add};
