#include "base/size.h"
#include "daemon/feed/transforms/transform.h"

/* ---- Checks ---- */

static bool check_images(const struct recipe *recipe, struct error *error)
{
    return recipe_has_images(recipe) ||
           fail(error, ERROR_INVALID,
                "it takes samples of shape (height, width) or (height, width, channels), not %s",
                shape_text(&recipe->shape).text);
}

bool chain_check_smooth(const struct chain *chain, struct error *error)
{
    const struct shape *shape = &chain->recipe->shape;
    const struct dtype_traits *traits = &dtypes[shape->dtype];
    if (!check_images(chain->recipe, error)) {
        return false;
    }
    if (!fits_float(shape->dtype) || traits->kind == KIND_BOOL) {
        return fail(error, ERROR_INVALID,
                    "it cannot interpolate %s; put ToDtype(\"float32\") first", traits->name);
    }
    return MAX(shape->sizes[0], shape->sizes[1]) <= IMAGE_SIDE_MAX ||
           fail(error, ERROR_INVALID, "it takes images of up to %d pixels a side, not of shape %s",
                IMAGE_SIDE_MAX, shape_text(shape).text);
}

bool chain_check_colour(const struct chain *chain, struct error *error)
{
    const struct shape *shape = &chain->recipe->shape;
    if (!check_images(chain->recipe, error)) {
        return false;
    }
    if (shape->rank == 3 && shape->sizes[2] != 1 && shape->sizes[2] != 3) {
        return fail(error, ERROR_INVALID,
                    "it takes images with 1 or 3 channels, on the last axis, not of shape %s",
                    shape_text(shape).text);
    }
    if (chain->scale == SCALE_OF_INTEGERS) {
        return fail(error, ERROR_INVALID,
                    "it takes floats from 0 to 1, so the ToDtype before it needs scale=True");
    }
    if (chain->scale == SCALE_NORMALIZED) {
        return fail(error, ERROR_INVALID,
                    "it takes values from 0 to 1, so it must come before Normalize or Standardize");
    }
    return shape->dtype == DTYPE_UINT8 ||
           (dtype_is_float(shape->dtype) && fits_float(shape->dtype)) ||
           fail(error, ERROR_INVALID,
                "it takes uint8 or floats of up to 32 bits, not %s; put "
                "ToDtype(\"float32\", scale=True) first",
                dtypes[shape->dtype].name);
}

/* ---- RandomApply ---- */

bool chain_open_gate(struct chain *chain, double probability, size_t count, struct error *error)
{
    const size_t gate = chain->gates.count;
    if (gate == GATES_MAX) {
        return fail(error, ERROR_INVALID, "they nest at most %d deep", GATES_MAX);
    }
    chain->gates.count++;
    chain->gates.draws[gate] = chain->draw;
    chain->gates.probabilities[gate] = probability;
    chain->gate_ends[gate] = chain->length + count;
    chain->gate_shapes[gate] = chain->recipe->shape;
    return true;
}

static bool close_gates(struct chain *chain, struct error *error)
{
    while (chain->gates.count && chain->gate_ends[chain->gates.count - 1] == chain->length) {
        const struct shape *before = &chain->gate_shapes[--chain->gates.count];
        if (!shape_equal(before, &chain->recipe->shape)) {
            return fail(error, ERROR_INVALID,
                        "RandomApply: its transforms change the shape from %s to %s, so a batch "
                        "would have both",
                        shape_text(before).text, shape_text(&chain->recipe->shape).text);
        }
    }
    return true;
}

/* What an open gate's steps have changed so far, they have changed for some samples only. */
static void doubt_sizes(const struct chain *chain, struct shape *input)
{
    for (size_t gate = 0; gate < chain->gates.count; gate++) {
        for (uint32_t axis = 0; axis < input->rank; axis++) {
            if (input->sizes[axis] != chain->gate_shapes[gate].sizes[axis]) {
                input->sizes[axis] = SIZE_VARIES;
            }
        }
    }
}

/* ---- Adding ---- */

bool chain_add_step(struct chain *chain, const struct work *work, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    const size_t pass_count = recipe->pass_count;
    const struct step step = {.name = chain->name, .draw = chain->draw, .gates = chain->gates};
    if ((!work->rank && !check_images(recipe, error)) || !fuse_step(recipe, step, work, error)) {
        return false;
    }
    for (size_t index = pass_count; index < recipe->pass_count; index++) {
        doubt_sizes(chain, &recipe->passes[index].input);
    }
    recipe->may_refuse |=
        chain->gates.count && work->kind != STEP_FLIPS && work->kind <= STEP_RESIZES;
    chain->has_moved |= chain->role == ROLE_GEOMETRY;
    if (chain->is_mask) {
        recipe->shared_rank = MAX(recipe->shared_rank, work->rank ? work->rank : 2);
    }
    return true;
}

static uint64_t key_of(const char *field)
{
    uint64_t key = 0;
    for (const char *letter = field; *letter; letter++) {
        key = mix_in(key, (unsigned char)*letter);
    }
    return key;
}

static bool add(struct chain *chain, const struct transform *transform,
                const Gpufeed__Transform *given, const struct recipe *leader, struct error *error)
{
    struct recipe *recipe = chain->recipe;
    const enum role role = transform->role;
    if (chain->length == CHAIN_LENGTH_MAX) {
        return fail(error, ERROR_INVALID, "a chain has at most %d transforms", CHAIN_LENGTH_MAX);
    }
    if (leader && chain->length && (!chain->is_mask || leader != recipe->leader)) {
        return fail(error, ERROR_INVALID,
                    "a field is a mask of one other at most, and before its own transforms");
    }
    if (chain->gates.count && role >= ROLE_VALUES) {
        return fail(error, ERROR_INVALID,
                    "RandomApply takes only transforms of geometry and colour; put it after that");
    }
    recipe->leader = leader ? leader : recipe->leader;
    chain->is_mask = leader != NULL;
    chain->name = transform->name;
    chain->role = role;
    chain->length++;
    if (role < ROLE_VALUES) {
        chain->draw.field_key = key_of((leader ? leader : recipe)->field);
        chain->draw.number = (uint64_t)role << 32 | chain->draws[role]++;
    }
    bool is_for_mask = role == ROLE_GEOMETRY || role == ROLE_LAYOUT;
    return argument_flag(given, "for_mask", &is_for_mask, error) &&
           ((leader && !is_for_mask) || transform->add(chain, given, error));
}

bool chain_add(struct chain *chain, const Gpufeed__Transform *given, const struct recipe *leader,
               struct error *error)
{
    const struct transform *transform = transform_find(given->name, error);
    if (!transform) {
        return false;
    }
    if (!arguments_check(given, transform->arguments, error) ||
        !add(chain, transform, given, leader, error)) {
        return fail_within(error, "%s", given->name);
    }
    return close_gates(chain, error);
}

bool chain_finish(struct chain *chain, struct error *error)
{
    const struct recipe *recipe = chain->recipe;
    if (chain->gates.count) {
        return fail(error, ERROR_INVALID,
                    "RandomApply: its count is more than the transforms in it");
    }
    return (!recipe->leader ||
            recipe_check_mask(recipe, &recipe->stored, &recipe->leader->stored, error)) &&
           recipe_finish(chain->recipe, error);
}
