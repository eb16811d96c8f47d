#include "tests/c_api/daemon_fixture.h"

#include <pthread.h>

static void a_client_knows_its_daemon(void **state)
{
    char *json = NULL;
    assert_string_equal(gf_client_socket(client), socket_path);
    assert_false(gf_client_started_daemon(client));
    assert_ok(gf_client_status(client, &json));
    assert_non_null(strstr(json, "\"name\": \"numbers\""));
    free(json);
}

static void a_failure_leaves_the_output_as_it_was(void **state)
{
    char path[100];
    char message[200];
    snprintf(path, sizeof path, "%s/absent", folder);
    snprintf(message, sizeof message, "no daemon answers at %s; start one with `gpufeed serve`",
             path);
    const gf_client_options options = {GF_OPTIONS(gf_client_options), .socket = path};
    gf_client *output = client;
    assert_refused(gf_client_connect(&options, &output), GF_ERROR_CONNECTION, message);
    assert_ptr_equal(output, client);
}

static void *fail_otherwise(void *status)
{
    *(gf_status *)status = gf_device_find("abacus", &(int){0});
    return NULL;
}

static void each_thread_has_its_own_message(void **state)
{
    pthread_t thread;
    gf_status status = GF_OK;
    assert_int_equal(gf_device_find("tpu", &(int){0}), GF_ERROR_INVALID);
    assert_int_equal(pthread_create(&thread, NULL, fail_otherwise, &status), 0);
    pthread_join(thread, NULL);
    assert_refused(status, GF_ERROR_INVALID,
                   "'tpu' is not a device; use \"cuda\", \"cuda:N\" or \"cpu\"");
}

static void options_from_an_older_program_take_the_defaults(void **state)
{
    /* What lies past their end must not be read. */
    gf_loader *loader = create_loader(&(gf_loader_options){
        .size = offsetof(gf_loader_options, fields),
        .batch_size = 30,
        .device = "cpu",
        .transform_count = 1,
        .prefetch = UINT32_MAX,
    });
    assert_int_equal(gf_loader_length(loader), 4);
    gf_loader_close(loader);
}

static void options_from_a_newer_program_pass_unless_a_new_one_is_set(void **state)
{
    struct {
        gf_loader_options known;
        uint64_t added;
    } newer = {{.size = sizeof newer, .batch_size = 30, .device = "cpu"}, 0};
    gf_loader_close(create_loader(&newer.known));
    newer.added = 1;
    assert_refused(gf_loader_create(numbers, &newer.known, &(gf_loader *){NULL}), GF_ERROR_VERSION,
                   "an option is set that libgpufeed " GPUFEED_VERSION " does not have");
}

static void options_with_no_size_are_refused(void **state)
{
    assert_refused(gf_dataset_open(client, "numbers", &(gf_open_options){0}, &(gf_dataset *){NULL}),
                   GF_ERROR_INVALID, "the options have no size; begin them with GF_OPTIONS");
}

static void an_interrupted_loader_loses_no_batch(void **state)
{
    gf_loader *loader = create_loader(LOADER_OPTIONS(.batch_size = 10, .device = "cpu"));
    assert_int_equal(kill(daemon_process, SIGSTOP), 0);
    assert_int_equal(waitpid(daemon_process, NULL, WUNTRACED), daemon_process);
    is_impatient = true;
    gf_status status = gf_loader_next(loader, &(gf_batch *){NULL});
    is_impatient = false;
    assert_int_equal(kill(daemon_process, SIGCONT), 0);
    assert_refused(status, GF_ERROR_INTERRUPTED, "the wait for the daemon was interrupted");

    gf_batch *batch = next_batch(loader);
    assert_int_equal(batch->position.samples, 0);
    assert_batch_is_right(batch);
    gf_batch_release(batch);
    gf_loader_close(loader);
}

static void a_client_can_stop_the_daemon(void **state)
{
    int status = -1;
    assert_ok(gf_client_stop_daemon(client));
    assert_int_equal(gf_client_status(client, &(char *){NULL}), GF_ERROR_CONNECTION);
    assert_int_equal(waitpid(daemon_process, &status, 0), daemon_process);
    daemon_process = 0;
    assert_int_equal(status, 0);
}

static void a_forked_child_may_use_a_dataset_but_not_a_loader(void **state)
{
    const gf_loader_options *options = LOADER_OPTIONS(.batch_size = 10, .device = "cpu");
    gf_loader *loader = create_loader(options);
    pid_t child = fork();
    if (!child) {
        gf_batch *batch = NULL;
        _exit(gf_loader_next(loader, &batch) != GF_ERROR_INVALID ||
              gf_loader_create(numbers, options, &loader) || gf_loader_next(loader, &batch));
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    gf_batch_release(next_batch(loader));
    gf_loader_close(loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_client_knows_its_daemon),
        TEST(a_failure_leaves_the_output_as_it_was),
        TEST(each_thread_has_its_own_message),
        TEST(options_from_an_older_program_take_the_defaults),
        TEST(options_from_a_newer_program_pass_unless_a_new_one_is_set),
        TEST(options_with_no_size_are_refused),
        TEST(an_interrupted_loader_loses_no_batch),
        TEST(a_client_can_stop_the_daemon),
        TEST(a_forked_child_may_use_a_dataset_but_not_a_loader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
