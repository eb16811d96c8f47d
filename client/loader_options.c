/* From a caller's options to the request that starts a feed. */
#include "base/memory.h"
#include "client/dataset.h"
#include "client/gpu.h"
#include "client/loader.h"

#include <stdlib.h>

/* protobuf-c wants an array of pointers to each array of messages. */
struct transform_messages {
    Gpufeed__Transform *transforms;
    Gpufeed__Transform **transform_list;
    Gpufeed__Argument *arguments;
    Gpufeed__Argument **argument_list;
};

static void describe_argument(const gf_argument *given, Gpufeed__Argument *message)
{
    gpufeed__argument__init(message);
    message->name = wire_text(given->name);
    message->n_numbers = given->count;
    message->numbers = (double *)given->numbers;
    message->text = wire_text(given->text);
}

static bool describe_transforms(const gf_transform *transforms, size_t count,
                                struct transform_messages *messages, struct error *error)
{
    size_t argument_count = 0;
    for (size_t index = 0; index < count; index++) {
        argument_count += transforms[index].argument_count;
    }
    *messages = (struct transform_messages){
        allocate(count, sizeof(Gpufeed__Transform), error),
        allocate(count, sizeof(Gpufeed__Transform *), error),
        allocate(argument_count, sizeof(Gpufeed__Argument), error),
        allocate(argument_count, sizeof(Gpufeed__Argument *), error),
    };
    if (!messages->transforms || !messages->transform_list || !messages->arguments ||
        !messages->argument_list) {
        return false;
    }

    size_t used = 0;
    for (size_t index = 0; index < count; index++) {
        Gpufeed__Transform *message = &messages->transforms[index];
        messages->transform_list[index] = message;
        gpufeed__transform__init(message);
        message->field = wire_text(transforms[index].field);
        message->name = wire_text(transforms[index].name);
        message->leader = wire_text(transforms[index].leader);
        message->n_arguments = transforms[index].argument_count;
        message->arguments = messages->argument_list + used;
        for (size_t argument = 0; argument < message->n_arguments; argument++, used++) {
            messages->argument_list[used] = &messages->arguments[used];
            describe_argument(&transforms[index].arguments[argument], &messages->arguments[used]);
        }
    }
    return true;
}

static void free_messages(struct transform_messages *messages)
{
    free(messages->transforms);
    free((void *)messages->transform_list);
    free(messages->arguments);
    free((void *)messages->argument_list);
}

static Gpufeed__Feed describe_feed(const gf_loader_options *options,
                                   const struct transform_messages *messages, Gpufeed__Range *range)
{
    Gpufeed__Feed request = GPUFEED__FEED__INIT;
    request.batch_size = options->batch_size;
    request.shuffle = !options->in_order;
    request.seed = options->seed;
    request.drop_last = options->drop_last;
    request.pad_last = options->pad_last;
    request.rank = options->rank;
    request.world = options->world;
    request.n_fields = options->field_count;
    request.fields = (char **)options->fields;
    request.n_transforms = options->transform_count;
    request.transforms = messages->transform_list;
    request.prefetch = options->prefetch;
    request.classic = options->classic_ipc;
    request.n_weights = options->weight_count;
    request.weights = (double *)options->weights;
    request.num_samples = options->num_samples;
    request.skip_bad = options->skip_bad;
    if (options->rows) {
        request.n_rows = options->row_count;
        request.rows = (uint64_t *)options->rows;
    } else if (options->row_count) {
        range->first = options->first_row;
        range->count = options->row_count;
        range->step = options->row_step ? options->row_step : 1;
        request.range = range;
    }
    return request;
}

static bool check_options(const gf_loader_options *options, struct error *error)
{
    if (!options->row_count && (options->rows || options->first_row || options->row_step)) {
        return fail(error, ERROR_INVALID, "row_count is 0, so there are no samples to serve");
    }
    return !options->stream || !options->join ||
           fail(error, ERROR_INVALID, "give a loader `stream` or `join`, not both");
}

gf_status gf_loader_create(const gf_dataset *dataset, const gf_loader_options *given,
                           gf_loader **result)
{
    struct error *error = last_error();
    gf_loader_options options;
    struct transform_messages messages = {0};
    struct transform_messages mixes = {0};
    gf_loader *loader = NULL;
    int device = GF_HOST;
    if (options_read(&options, sizeof options, given, error) && check_options(&options, error) &&
        device_find(options.device, &device, error) &&
        describe_transforms(options.transforms, options.transform_count, &messages, error) &&
        describe_transforms(options.mix, options.mix_count, &mixes, error)) {
        const struct fencing fencing = {options.stream, options.join, options.join_context};
        Gpufeed__Range range = GPUFEED__RANGE__INIT;
        Gpufeed__Feed request = describe_feed(&options, &messages, &range);
        request.n_mix = options.mix_count;
        request.mix = mixes.transform_list;
        loader = loader_start(dataset, &request, device, fencing, error);
    }
    free_messages(&messages);
    free_messages(&mixes);
    if (loader) {
        *result = loader;
    }
    return status_of(loader);
}
