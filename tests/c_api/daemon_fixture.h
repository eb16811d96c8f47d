/*
 * Each test has a daemon of its own, in a folder of its own, and a dataset published there. The
 * daemon must end cleanly, which under the sanitizers means with no leak, and the test must leave
 * no descriptor open.
 */
#pragma once

#include <gpufeed.h>

#include <dirent.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST_ON(device, name)                                \
    {                                                        \
#name " on " device, name, set_up, tear_down, device \
    }
#define TEST(name)                            \
    {                                         \
#name, name, set_up, tear_down, "cpu" \
    }
#define TEST_ON_BOTH(name) TEST_ON("cpu", name), TEST_ON("cuda", name)

#define assert_ok(call)                         \
    do {                                        \
        if ((call) != GF_OK) {                  \
            fail_msg("%s", gf_error_message()); \
        }                                       \
    } while (0)

#define assert_refused(call, status, message)             \
    do {                                                  \
        gf_status returned = (call);                      \
        assert_string_equal(gf_error_message(), message); \
        assert_int_equal(returned, status);               \
    } while (0)

#define LOADER_OPTIONS(...) (&(gf_loader_options){GF_OPTIONS(gf_loader_options), __VA_ARGS__})
#define PUBLISH_OPTIONS(...) (&(gf_publish_options){GF_OPTIONS(gf_publish_options), __VA_ARGS__})

/* The dataset "numbers" has these as the fields "value" and "label". */
enum {
    ROWS = 100,
    WIDTH = 3,
};

static int32_t values[ROWS][WIDTH];
static int64_t labels[ROWS];

static const gf_column columns[] = {
    {"value", {values, GF_HOST, "int32", 2, (const int64_t[]){ROWS, WIDTH}, NULL, true}},
    {"label", {labels, GF_HOST, "int64", 1, (const int64_t[]){ROWS}, NULL, true}},
};

static char folder[64];
static char socket_path[80];
static pid_t daemon_process;
static size_t descriptors_before;

/* A test that ends one of these itself sets it to NULL. */
static gf_client *client;
static gf_dataset *numbers;

/* While it is set, any wait that lasts is interrupted. */
static bool is_impatient;

static inline bool read_flag(void *flag)
{
    return *(const bool *)flag;
}

/* All but the one that the library's thread waits on for good. */
static inline size_t count_descriptors(void)
{
    struct dirent **entries = NULL;
    int count = scandir("/proc/self/fd", &entries, NULL, NULL);
    assert_true(count > 0);
    size_t found = 0;
    for (int index = 0; index < count; index++) {
        char path[300];
        char target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%s", entries[index]->d_name);
        found += readlink(path, target, sizeof target - 1) > 0 && !strstr(target, "eventpoll");
        free(entries[index]);
    }
    free((void *)entries);
    return found;
}

static inline void start_daemon(void)
{
    daemon_process = fork();
    assert_true(daemon_process >= 0);
    if (!daemon_process) {
        /* So that it does not outlive a test that crashes. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(DAEMON_PROGRAM, "gpufeed", "serve", "--socket", socket_path, "--threads", "2",
              "--host-memory", "64M", "--device-memory", "64M", NULL);
        _exit(EXIT_FAILURE);
    }
    const gf_client_options options = {GF_OPTIONS(gf_client_options), .socket = socket_path,
                                       .interrupted = read_flag, .context = &is_impatient,
                                       .reconnect_seconds = 0.05};
    while (gf_client_connect(&options, &client) != GF_OK) {
        assert_int_equal(waitpid(daemon_process, NULL, WNOHANG), 0);
        usleep(2000);
    }
}

/* Returns its wait status. */
static inline int end_daemon(int signal_number)
{
    int status = 0;
    if (daemon_process) {
        assert_int_equal(kill(daemon_process, signal_number), 0);
        assert_int_equal(waitpid(daemon_process, &status, 0), daemon_process);
    }
    daemon_process = 0;
    return status;
}

/* The device that the test is for. Call it first, because it may skip the test. */
static inline const char *device_of(void **state)
{
    int device = GF_HOST;
    if (strcmp(*state, "cpu") != 0 && (!HAS_GPU_KERNELS || gf_device_find(*state, &device))) {
        skip();
    }
    return *state;
}

static inline int set_up(void **state)
{
    for (int32_t row = 0; row < ROWS; row++) {
        labels[row] = -row;
        for (int32_t place = 0; place < WIDTH; place++) {
            values[row][place] = 1000 * row + place;
        }
    }
    snprintf(folder, sizeof folder, P_tmpdir "/gpufeed-test-XXXXXX");
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    snprintf(socket_path, sizeof socket_path, "%s/socket", folder);
    descriptors_before = count_descriptors();
    is_impatient = false;
    start_daemon();
    assert_ok(gf_dataset_publish(client, "numbers", columns, 2, PUBLISH_OPTIONS(.device = "cpu"),
                                 &numbers));
    return 0;
}

static inline int tear_down(void **state)
{
    gf_dataset_close(numbers);
    gf_client_close(client);
    int status = end_daemon(SIGTERM);

    DIR *entries = opendir(".");
    for (const struct dirent *entry = NULL; entries && (entry = readdir(entries));) {
        unlink(entry->d_name);
    }
    assert_true(entries && closedir(entries) == 0 && rmdir(folder) == 0);

    assert_int_equal(status, 0);
    assert_ok(gf_collect());
    /* The publisher's thread lets go once no daemon has come. */
    for (int tries = 0; tries < 10000 && count_descriptors() != descriptors_before; tries++) {
        usleep(1000);
    }
    assert_int_equal(count_descriptors(), descriptors_before);
    return 0;
}

static inline gf_loader *create_loader(const gf_loader_options *options)
{
    gf_loader *loader = NULL;
    assert_ok(gf_loader_create(numbers, options, &loader));
    return loader;
}

static inline gf_batch *next_batch(gf_loader *loader)
{
    gf_batch *batch = NULL;
    assert_ok(gf_loader_next(loader, &batch));
    return batch;
}

/* The array must be those rows of "value". */
static inline void assert_values(const gf_array *array, const int64_t *rows, size_t count)
{
    int32_t found[ROWS][WIDTH];
    const gf_tensor *tensor = gf_array_tensor(array);
    assert_string_equal(tensor->dtype, "int32");
    assert_int_equal(tensor->rank, 2);
    assert_int_equal(tensor->shape[0], count);
    assert_int_equal(tensor->shape[1], WIDTH);
    assert_ok(gf_array_copy(array, found));
    for (size_t row = 0; row < count; row++) {
        assert_memory_equal(found[row], values[rows[row]], sizeof found[row]);
    }
}

static inline void assert_batch_is_right(const gf_batch *batch)
{
    assert_values(batch->arrays[0], batch->indices, batch->rows);
}
