/*
 * Goes through one epoch of a dataset, and prints the shapes in each batch.
 *
 *     cc batches.c $(pkg-config --cflags --libs gpufeed) -o batches
 *     ./batches /data/train.npz
 */
#include <gpufeed.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gf_status status)
{
    if (status != GF_OK) {
        fprintf(stderr, "batches: %s\n", gf_error_message());
        exit(EXIT_FAILURE);
    }
}

static void print_array(const char *name, const gf_tensor *tensor)
{
    printf("%s: %s", name, tensor->dtype);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        printf("[%" PRId64 "]", tensor->shape[axis]);
    }
    printf(" on the %s\n", tensor->device == GF_HOST ? "host" : "GPU");
}

int main(int argument_count, char **arguments)
{
    if (argument_count != 2) {
        fprintf(stderr, "usage: batches SOURCE\n");
        return EXIT_FAILURE;
    }

    const gf_loader_options options = {GF_OPTIONS(gf_loader_options), .batch_size = 256};
    gf_client *client = NULL;
    gf_dataset *dataset = NULL;
    gf_loader *loader = NULL;
    check(gf_client_connect(NULL, &client));
    check(gf_dataset_open(client, arguments[1], NULL, &dataset));
    check(gf_loader_create(dataset, &options, &loader));

    for (uint64_t step = 0; step < gf_loader_length(loader); step++) {
        gf_batch *batch = NULL;
        check(gf_loader_next(loader, &batch));
        for (size_t field = 0; field < batch->field_count; field++) {
            print_array(batch->names[field], gf_array_tensor(batch->arrays[field]));
        }
        /* A kernel that is queued to read the batch need not have run yet. */
        gf_batch_release(batch);
    }

    gf_loader_close(loader);
    gf_dataset_close(dataset);
    gf_client_close(client);
    return EXIT_SUCCESS;
}
