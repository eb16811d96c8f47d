#include "daemon/feed/transforms/transform.h"

/* It is the output's layout, so it may stand anywhere in the chain. */
static bool add(struct recipe *recipe, const Gpufeed__Transform *given, struct error *error)
{
    if (recipe->shape.rank < 2) {
        return fail(error, ERROR_INVALID, "it takes samples of two or more axes, not of shape %s",
                    shape_text(&recipe->shape).text);
    }
    if (recipe->channels_first) {
        return fail(error, ERROR_INVALID, "it is in the chain twice");
    }
    recipe->channels_first = true;
    return true;
}

const struct transform transform_channels_first = {"ChannelsFirst", {NULL}, add};
