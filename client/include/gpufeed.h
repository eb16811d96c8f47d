/*
 * libgpufeed: batches from the gpufeed daemon, mapped into this process with no copy.
 *
 *     gf_client_connect(NULL, &client);
 *     gf_dataset_open(client, "/data/train.npz", NULL, &dataset);
 *     gf_loader_create(dataset, &(gf_loader_options){GF_OPTIONS(gf_loader_options),
 *                                                    .batch_size = 256}, &loader);
 *     for (uint64_t step = 0; step < gf_loader_length(loader); step++) {
 *         gf_loader_next(loader, &batch);
 *         train(gf_array_tensor(batch->arrays[0])->data);
 *         gf_batch_release(batch);
 *     }
 *
 * Errors. A function that can fail returns a gf_status. On failure it makes nothing, leaves its
 * outputs as they were, and sets the calling thread's gf_error_message().
 *
 * Ownership. The library never keeps a pointer that it is given, unless a comment says so. What a
 * function makes is the caller's, to be ended by the one function named beside it; those accept
 * NULL. Objects may be ended in any order: a dataset outlives its client, a loader its dataset,
 * and an array its batch, its loader and the daemon itself. Other pointers that the library
 * returns live as long as the object that they came from.
 *
 * Threads. A loader is used by one thread at a time. Everything else may be used from any number
 * of threads at once. The library starts one thread, once the process has published something.
 *
 * A daemon's death. Datasets and loaders wait for another at the same socket, and go on exactly
 * where they were. That thread hands the new daemon what this process has published.
 *
 * fork(). The child's copies of the connections are closed, so it holds nothing in the daemon. It
 * may use a client, and a dataset that the parent keeps open. Inherited loaders fail, and the
 * child must not read inherited batches, which the parent goes on reusing.
 *
 * Growth. An options struct begins with its own size, which GF_OPTIONS sets, and zero is the
 * default of every other member. Later releases may add members at its end. They may also add to
 * gf_batch, gf_dataset_info, gf_field, gf_loader_stats and gf_progress, which come one at a time
 * and by pointer, so never copy or allocate those. All other structs, which includes gf_tensor and
 * each one that is given in an array, never change: what they lack will come as a new option.
 */
#ifndef GPUFEED_H
#define GPUFEED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GF_MUST_CHECK __attribute__((warn_unused_result))

/* The first initializer of any options struct. */
#define GF_OPTIONS(type) .size = sizeof(type)

typedef struct gf_client gf_client;
typedef struct gf_dataset gf_dataset;
typedef struct gf_loader gf_loader;
typedef struct gf_array gf_array;

/* The library's release, such as "0.1.0". */
const char *gf_version(void);

/* ---- Errors ---- */

typedef enum gf_status {
    GF_OK = 0,
    GF_ERROR_INVALID = 1,      /* an argument is wrong, or does not fit the data */
    GF_ERROR_NOT_FOUND = 2,    /* no such file or dataset */
    GF_ERROR_PERMISSION = 3,   /* the daemon may not read it, or will not for this user */
    GF_ERROR_DATA = 4,         /* a file is damaged, changed or of an unsupported kind */
    GF_ERROR_MEMORY = 5,       /* memory or a budget ran out */
    GF_ERROR_EXISTS = 6,       /* the name is published with other content */
    GF_ERROR_DEVICE = 7,       /* the GPU or its driver is missing or failed */
    GF_ERROR_CONNECTION = 8,   /* no daemon answers, or it went away */
    GF_ERROR_VERSION = 9,      /* the program, library and daemon have no version in common */
    GF_ERROR_SYSTEM = 10,      /* any other failure of the operating system */
    GF_ERROR_INTERRUPTED = 11, /* by the `interrupted` or `make_rows` callback */
    GF_ERROR_HELD = 12,        /* all slots are held; release some and call again */
    GF_ERROR_NO_VIEW = 13,     /* the field cannot be mapped as one array */
} gf_status;

/* What the calling thread's last failure was about. Valid until its next call into the library. */
const char *gf_error_message(void);

/* ---- Clients ---- */

typedef struct gf_progress {
    const char *activity; /* such as "unpacking" */
    const char *subject;  /* a path or a name */
    const char *unit;     /* "bytes", "files" or "samples" */
    uint64_t done;
    uint64_t total;   /* 0 if it is not known */
    const char *line; /* all that with a bar, printable and under 80 columns */
} gf_progress;

typedef struct gf_client_options {
    size_t size;

    /*
     * The daemon's socket. By default it is $GPUFEED_SOCKET if that is set. Otherwise the system's
     * daemon is tried, then this user's, and if neither answers one is started for this user.
     */
    const char *socket;
    bool never_start;
    const char *daemon_program; /* the program to start; by default "gpufeed", found on $PATH */

    /*
     * Called about ten times a second, and after a signal, by any thread that waits on behalf of
     * this client or of something made from it. Returning true ends the wait. The library keeps
     * both pointers.
     */
    bool (*interrupted)(void *context);
    void *context;

    /*
     * Called in the same way, with the same context, once a wait has been long; and then with NULL
     * when it is over.
     */
    void (*progress)(void *context, const gf_progress *progress);

    /*
     * How long to wait for a daemon to take the place of one that has gone; not at all if it is
     * negative. By default $GPUFEED_RECONNECT_SECONDS, or else 30.
     */
    double reconnect_seconds;
} gf_client_options;

/* `options` may be NULL. End the client with gf_client_close. */
GF_MUST_CHECK gf_status gf_client_connect(const gf_client_options *options, gf_client **client);
void gf_client_close(gf_client *client);

const char *gf_client_socket(const gf_client *client);
bool gf_client_started_daemon(const gf_client *client);

/* The text of `gpufeed status --json`. Release it with free(). */
GF_MUST_CHECK gf_status gf_client_status(const gf_client *client, char **json);

/*
 * Forgets a published name, or a path that is cached, and frees its memory. Whoever has it open
 * keeps it. The answer is JSON with `name` and `in_use`; release it with free().
 */
GF_MUST_CHECK gf_status gf_client_drop(const gf_client *client, const char *name, char **json);

/* Stops the daemon, and returns once another may take its socket. */
GF_MUST_CHECK gf_status gf_client_stop_daemon(const gf_client *client);

/* ---- Arrays ---- */

/* A device is the host or the CUDA ordinal of a GPU in this process. */
#define GF_HOST (-1)

/*
 * Reads "cpu", "cuda" or "cuda:N", as the functions that take a device by name do. "cuda" is the
 * GPU of the thread's current context, else the first. NULL is "cuda" if there is a GPU, else
 * "cpu".
 */
GF_MUST_CHECK gf_status gf_device_find(const char *name, int *device);

/* The GPU that holds the memory at `address`. */
GF_MUST_CHECK gf_status gf_device_of(const void *address, int *device);

/* Waits for all work that this process has queued on a device. */
GF_MUST_CHECK gf_status gf_device_wait(int device);

typedef struct gf_tensor {
    void *data; /* NULL if there are no elements */
    int device;
    const char *dtype; /* NumPy's name, such as "uint8" or "float32", or "bfloat16" */
    size_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in bytes; a tensor given to the library may pass NULL for C order */
    bool read_only;
} gf_tensor;

/* The array's contents are complete, so any stream may read them at once. */
const gf_tensor *gf_array_tensor(const gf_array *array);

/*
 * An array stays unchanged until its last reference is released and all GPU work queued before
 * then has ended. Releasing makes no CUDA call and never waits, so any thread may do it.
 */
gf_array *gf_array_retain(gf_array *array);
void gf_array_release(gf_array *array);

/* Another array of the same memory: `count` rows from `first` on, `step` apart. Release it. */
GF_MUST_CHECK gf_status gf_array_slice(gf_array *array, uint64_t first, uint64_t count,
                                       uint64_t step, gf_array **slice);

/*
 * Copies the elements, in C order, to host memory. It first waits for GPU work that may be writing
 * to them, unless the array's loader has a `stream` or `join`; then that is for the caller to do.
 */
GF_MUST_CHECK gf_status gf_array_copy(const gf_array *array, void *target);

/* The same, into a new array of the caller's own, on the host or on the array's GPU. Release it. */
GF_MUST_CHECK gf_status gf_array_clone(const gf_array *array, int device, gf_array **clone);

/* The DLPack tensor holds a reference of its own, which its deleter releases. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;
GF_MUST_CHECK gf_status gf_array_to_dlpack(gf_array *array,
                                           struct DLManagedTensorVersioned **tensor);
GF_MUST_CHECK gf_status gf_array_to_legacy_dlpack(gf_array *array, struct DLManagedTensor **tensor);

/*
 * Unmaps the GPU memory of closed loaders and released views, waiting for the GPU if there is any.
 * Making a GPU loader or view does this too, as does a batch from a GPU loader that waits for
 * all streams.
 */
GF_MUST_CHECK gf_status gf_collect(void);

/* ---- Batches ---- */

/* A place in a loader's order: `samples` of the epoch lie before it, over all ranks. */
typedef struct gf_position {
    uint64_t epoch;
    uint64_t samples;
} gf_position;

typedef struct gf_batch {
    gf_position position;
    size_t rows;
    const int64_t *indices; /* each row's sample in the dataset, or -1 for padding and stand-ins */
    size_t field_count;
    const char *const *names;
    gf_array *const *arrays; /* writable; retain one to keep it beyond the batch */
    size_t skipped;          /* bad samples, for which it has stand-ins */
    const char *skip_reason; /* the error of the first, or NULL */
} gf_batch;

void gf_batch_release(gf_batch *batch);

/* ---- Datasets ---- */

typedef struct gf_field {
    const char *name;
    const char *dtype;
    size_t rank;          /* of one sample */
    const int64_t *shape; /* of one sample; -1 where it varies */
    size_t class_count;
    const char *const *classes; /* what its numbers stand for, apart from the dataset's classes */
} gf_field;

typedef struct gf_dataset_info {
    const char *name;
    uint64_t length;
    uint64_t signature; /* equal for the same data, also on another machine */
    size_t field_count;
    size_t class_count;
    const char *const *classes;
    bool has_names;
    const char *warning; /* something that the user should know, or NULL */

    /* For several files of rows, a digest of their stems and lengths, to pair them by. Else 0. */
    uint64_t shards;
} gf_dataset_info;

typedef struct gf_selection {
    const char *name;
    const char *stored; /* the field's name in the source; NULL if it is the same */
} gf_selection;

/* How to read files, such as {"mode", "gray"}. Give "classes" once for each class. */
typedef struct gf_option {
    const char *name;
    const char *value;
} gf_option;

typedef struct gf_open_options {
    size_t size;
    const gf_selection *fields; /* by default, all */
    size_t field_count;
    const char *const *files; /* a list of files, in place of `source` */
    size_t file_count;
    const gf_option *options;
    size_t option_count;
} gf_open_options;

/*
 * Opens a published or configured name, a file or a folder; "./name" is always a path. `options`
 * may be NULL. End this and every other dataset with gf_dataset_close.
 */
GF_MUST_CHECK gf_status gf_dataset_open(const gf_client *client, const char *source,
                                        const gf_open_options *options, gf_dataset **dataset);

/* The text of `gpufeed inspect --json`, for a source as above. Release it with free(). */
GF_MUST_CHECK gf_status gf_client_inspect(const gf_client *client, const char *source,
                                          const gf_open_options *options, const char *device,
                                          char **json);

/* Bytes by which any process can open the same dataset, now or later. Release them with free(). */
GF_MUST_CHECK gf_status gf_dataset_reference(const gf_dataset *dataset, void **bytes, size_t *size);

/* The very dataset if it is still open, and otherwise its source, if that has not changed. */
GF_MUST_CHECK gf_status gf_dataset_follow(const gf_client *client, const void *bytes, size_t size,
                                          gf_dataset **dataset);

typedef struct gf_member {
    const char *name;
    const gf_dataset *dataset;
    const char *field;
} gf_member;

/* Puts fields of datasets of one length side by side. It shares their caches. */
GF_MUST_CHECK gf_status gf_dataset_join(const gf_client *client, const gf_member *members,
                                        size_t count, gf_dataset **dataset);

typedef struct gf_column {
    const char *name;
    gf_tensor tensor; /* the first axis counts samples */
} gf_column;

typedef enum gf_packing {
    GF_PACKED_ROWS = 0, /* a batch is padded to its longest, and comes with NAME_length */
    GF_PACKED_RGB = 1,  /* the bytes of image files */
    GF_PACKED_GRAY = 2,
} gf_packing;

/* What a column's tensor does not say. */
typedef struct gf_column_details {
    const char *const *classes;
    size_t class_count;

    /*
     * For samples of many sizes, which lie end to end along the first axis of a tensor that is on
     * the host and in C order: where on that axis each of `count` ends.
     */
    const int64_t *ends;
    size_t count;
    gf_packing packing;
    bool applies_exif;

    /*
     * For samples of one size that are made on demand, in place of the tensor's data and strides:
     * writes `count` from `first` on to host memory, in C order. It runs on the publishing thread,
     * perhaps more than once for a sample. It may return false to publish nothing.
     */
    bool (*make_rows)(void *context, uint64_t first, uint64_t count, void *target);
    void *context;
} gf_column_details;

typedef struct gf_publish_options {
    size_t size;
    const char *device; /* by default the tensors' GPU, else as for gf_device_find */
    bool replace;
    const uint32_t *groups; /* whose members may open it too, by their ids */
    size_t group_count;
    const gf_column_details *details; /* one for each column, or NULL */
} gf_publish_options;

/*
 * Copies tensors into the daemon's cache, where they stay under `name` until it exits; with a NULL
 * name, only while they are open. GPU tensors are copied on the GPU, after all work queued so far.
 * Publishing the same content again only opens it. `options` may be NULL.
 */
GF_MUST_CHECK gf_status gf_dataset_publish(const gf_client *client, const char *name,
                                           const gf_column *columns, size_t count,
                                           const gf_publish_options *options, gf_dataset **dataset);

void gf_dataset_close(gf_dataset *dataset);

const gf_dataset_info *gf_dataset_describe(const gf_dataset *dataset);

/* NULL past the last field. */
const gf_field *gf_dataset_field(const gf_dataset *dataset, size_t index);

/*
 * The paths or keys of `count` samples from `first` on, at most 65,536 at a time. Release the list,
 * strings and all, with one free().
 */
GF_MUST_CHECK gf_status gf_dataset_names(const gf_dataset *dataset, uint64_t first, size_t count,
                                         char ***names);

/* Decodes the given samples into one batch on the host. A NULL `field` means all fields. */
GF_MUST_CHECK gf_status gf_dataset_read(const gf_dataset *dataset, const char *field,
                                        const uint64_t *rows, size_t count, gf_batch **batch);

/*
 * Fills the caches for a device with the given samples, or with all if `count` is 0, as far as they
 * fit. Bad samples are no failure: the text, that of `gpufeed load --json`, lists them. Release it
 * with free().
 */
GF_MUST_CHECK gf_status gf_dataset_load(const gf_dataset *dataset, const uint64_t *rows,
                                        size_t count, const char *device, char **json);

/* Brings a whole field into a device's cache and maps it, read-only. Release the array. */
GF_MUST_CHECK gf_status gf_dataset_view(const gf_dataset *dataset, const char *field,
                                        const char *device, gf_array **array);

/* ---- Loaders ---- */

/* A transform's argument: numbers, or a word. */
typedef struct gf_argument {
    const char *name;
    const double *numbers;
    size_t count;
    const char *text;
} gf_argument;

/*
 * Names, arguments and defaults are those of gpufeed.transforms in Python. RandomApply stands
 * before its transforms, and its `count` says how many they are. For fields that share their
 * geometry, give each the same transforms, and name the first of them as the `leader` of the
 * others'. Those keep their values, and their type unless a ToDtype has a `for_mask` of 1.
 */
typedef struct gf_transform {
    const char *field;
    const char *name;
    const gf_argument *arguments;
    size_t argument_count;
    const char *leader;
} gf_transform;

typedef struct gf_loader_options {
    size_t size;
    uint64_t batch_size; /* for each rank; the one member with no default */
    bool in_order;       /* do not shuffle */
    uint64_t seed;
    bool drop_last; /* leave out an incomplete last batch */
    bool pad_last;  /* fill it up; with several ranks it always is */
    bool skip_bad;  /* a sample that cannot be read gets a stand-in */
    uint32_t rank;
    uint32_t world;
    const char *device;        /* as for gf_device_find */
    const char *const *fields; /* by default, all */
    size_t field_count;
    const gf_transform *transforms; /* each field's run in the order given */
    size_t transform_count;
    const gf_transform *mix; /* MixUp and CutMix, with no field; each batch gets one */
    size_t mix_count;
    uint32_t prefetch; /* batches to make ahead; by default the daemon chooses */

    /*
     * By default a slot is reused after all work in the GPU's primary context, which takes an event
     * that breaks a graph capture on any thread. Given a CUstream or cudaStream_t, only that
     * stream's work is waited for. Name the default stream as CU_STREAM_LEGACY.
     */
    void *stream;

    /*
     * The same, for a framework that does not tell its streams. gf_loader_next calls `join` with a
     * stream of the loader's own, which it must make wait for all work so far that reads batches.
     * Returning false fails that call. The library keeps both pointers.
     */
    bool (*join)(void *context, void *stream);
    void *join_context;

    /* Slots are shared by cuIpcMemHandle. Such batches do not outlive the daemon. */
    bool classic_ipc;

    /* The samples to serve; by default, all. Without `rows`, they are a range. */
    const uint64_t *rows;
    size_t row_count;
    uint64_t first_row;
    int64_t row_step; /* 0 means 1 */

    const double *weights; /* one for each sample served, which are then drawn with replacement */
    size_t weight_count;
    uint64_t num_samples; /* in an epoch, over all ranks; by default as many as are served */
} gf_loader_options;

/* Nothing is made until the first gf_loader_next. Batches stay valid after gf_loader_close. */
GF_MUST_CHECK gf_status gf_loader_create(const gf_dataset *dataset,
                                         const gf_loader_options *options, gf_loader **loader);
void gf_loader_close(gf_loader *loader);

/* The batches in an epoch. */
uint64_t gf_loader_length(const gf_loader *loader);

/* The name of each of a batch's arrays. NULL past the last. */
const char *gf_loader_field(const gf_loader *loader, size_t index);

/*
 * Waits for the batch at the loader's position and moves past it; one epoch follows another. End
 * the batch with gf_batch_release. Without `skip_bad`, a batch with a bad sample fails and is
 * passed over. A want of memory or an interrupt does not move the position.
 */
GF_MUST_CHECK gf_status gf_loader_next(gf_loader *loader, gf_batch **batch);

/* Where the next batch begins. After an epoch's last batch that is the start of the next epoch. */
gf_position gf_loader_tell(const gf_loader *loader);
GF_MUST_CHECK gf_status gf_loader_seek(gf_loader *loader, gf_position position);

typedef struct gf_loader_stats {
    uint64_t batches;     /* handed over so far */
    double waited;        /* seconds that gf_loader_next spent waiting for the daemon */
    uint64_t slot_bytes;  /* mapped for this loader */
    uint64_t group_size;  /* batches that the daemon makes at once */
    uint64_t window_size; /* batches that it makes ahead */
    uint64_t skipped;     /* bad samples in the batches handed over */

    /* The parts of `waited`, by what the daemon was slowest at. */
    double waited_reading;
    double waited_decoding;
    double waited_making;
    double waited_for_memory;

    uint64_t reconnections;
} gf_loader_stats;

const gf_loader_stats *gf_loader_statistics(const gf_loader *loader);

/* Where the loader's slot segments are mapped. False past the last. */
bool gf_loader_segment(const gf_loader *loader, size_t index, void **address, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
