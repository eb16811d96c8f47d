#include "daemon/server/config.h"
#include "daemon/server/document.h"

#include "tests/unit/testing.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The tests run in this folder, so that messages name the file as FILE_NAME. */
static char folder[PATH_MAX];
static struct config *config;

#define FILE_NAME "c.yaml"
#define DATASET "datasets:\n  - name: a\n    path: /\n"

static int enter_folder(void **state)
{
    char pattern[] = "/tmp/gpufeed-config-XXXXXX";
    return mkdtemp(pattern) && realpath(pattern, folder) ? chdir(folder) : -1;
}

static int leave_folder(void **state)
{
    config_release(config);
    unlink(FILE_NAME);
    return rmdir(folder);
}

static bool load_path(const char *path)
{
    config_release(config);
    config = config_load(path, &error);
    return config != NULL;
}

static bool load_bytes(const char *bytes, size_t size)
{
    FILE *file = fopen(FILE_NAME, "w");
    assert_succeeds(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
    return load_path(FILE_NAME);
}

static bool load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static bool load_repeated(const char *head, const char *part, size_t times, const char *tail)
{
    char *text = allocate(strlen(head) + strlen(part) * times + strlen(tail) + 1, 1, &error);
    assert_succeeds(text);
    char *end = stpcpy(text, head);
    for (size_t index = 0; index < times; index++) {
        end = stpcpy(end, part);
    }
    stpcpy(end, tail);
    bool was_loaded = load(text);
    free(text);
    return was_loaded;
}

#define assert_refused(text, message) assert_fails(load(text), ERROR_INVALID, FILE_NAME message)

static void assert_default_sizes(void)
{
    assert_int_equal(amount_of(config->device_memory, 400), 100);
    assert_int_equal(amount_of(config->host_memory, 400), 100);
    assert_int_equal(amount_of(config->cache_size, 400), 100);
    assert_int_equal(config->limits.connections, 1024);
    assert_int_equal(config->limits.loaders, 256);
    assert_int_equal(config->limits.message_bytes, 64 * MIB);
    assert_int_equal(amount_of(config->limits.slot_memory, 400), 200);
    assert_int_equal(amount_of(config->limits.published_memory, 400), 200);
    assert_false(config->has_gpu_list);
    assert_int_equal(config->threads, 0);
    assert_int_equal(config->root_count + config->dataset_count + config->warning_count, 0);
    assert_int_equal(config->metrics.ss_family, AF_UNSPEC);
}

static void what_is_left_out_or_empty_has_its_default(void **state)
{
    assert_succeeds(load_path(NULL));
    assert_null(config->path);
    assert_default_sizes();

    const char *const texts[] = {
        "",
        "\xef\xbb\xbf",
        "# nothing\n\n",
        "---\n---\n",
        "socket:\nmemory:\ngpus:\nthreads:\ncache_dir: ~\nroots:\nmetrics: null\ndatasets:\n",
        "memory:\n  host:\nlimits:\n  loaders:\n  message_size:\ngpus: all\nmetrics: off",
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_succeeds(load(texts[index]));
        assert_null(config->socket);
        assert_null(config->cache_dir);
        assert_default_sizes();
    }
}

static void the_shipped_file_keeps_the_defaults(void **state)
{
    assert_succeeds(load_path(SHIPPED_CONFIG));
    assert_string_equal(config->socket, "/run/gpufeed/gpufeed.sock");
    assert_string_equal(config->cache_dir, "/var/cache/gpufeed");
    assert_default_sizes();
}

static void every_key_is_read(void **state)
{
    assert_succeeds(load("socket: /run/a.sock\n"
                         "memory: {device: 10%, host: 2G}\n"
                         "gpus: [2, 0]\n"
                         "threads: 3\n"
                         "cache_dir: /var/a\n"
                         "cache_size: 5G\n"
                         "roots: [/, /proc]\n"
                         "metrics: 127.0.0.2:9464\n"
                         "limits: {connections: 5, loaders: 6, message_size: 1M,\n"
                         "         slot_memory: 7M, published_memory: 8M}\n"
                         "datasets:\n"
                         "  - {name: open, path: /proc, preload: true}\n"
                         "  - name: 007\n"
                         "    path: /\n"
                         "    options: {mode: rgb}\n"
                         "    preload: [2]\n"
                         "    groups: &team [root, 4000000]\n"
                         "    view_groups: *team\n"));
    assert_memory_equal(config->path, folder, strlen(folder));
    assert_string_equal(config->path + strlen(folder), "/" FILE_NAME);
    assert_string_equal(config->socket, "/run/a.sock");
    assert_int_equal(amount_of(config->device_memory, 1000), 100);
    assert_int_equal(amount_of(config->host_memory, 1000), 2 * GIB);
    assert_true(config->has_gpu_list);
    assert_int_equal(config->gpus.count, 2);
    assert_memory_equal(config->gpus.ordinals, ((int[]){2, 0}), 2 * sizeof(int));
    assert_int_equal(config->threads, 3);
    assert_string_equal(config->cache_dir, "/var/a");
    assert_int_equal(amount_of(config->cache_size, 1000), 5 * GIB);
    assert_int_equal(config->root_count, 2);
    assert_string_equal(config->roots[1], "/proc");
    assert_int_equal(config->limits.connections, 5);
    assert_int_equal(config->limits.loaders, 6);
    assert_int_equal(config->limits.message_bytes, MIB);
    assert_int_equal(amount_of(config->limits.slot_memory, 1000), 7 * MIB);
    assert_int_equal(amount_of(config->limits.published_memory, 1000), 8 * MIB);
    const struct sockaddr_in *address = (struct sockaddr_in *)&config->metrics;
    assert_int_equal(ntohl(address->sin_addr.s_addr), INADDR_LOOPBACK + 1);
    assert_int_equal(ntohs(address->sin_port), 9464);

    assert_int_equal(config->dataset_count, 2);
    const struct configured_dataset *dataset = &config->datasets[0];
    assert_string_equal(dataset->path, "/proc");
    assert_true(dataset->preloads && !dataset->preload_gpus.count && !dataset->is_restricted);
    dataset = &config->datasets[1];
    assert_string_equal(dataset->name, "007");
    assert_true(dataset->preloads && dataset->is_restricted);
    assert_int_equal(dataset->preload_gpus.count, 1);
    assert_int_equal(dataset->preload_gpus.ordinals[0], 2);
    assert_int_equal(dataset->groups.count, 2);
    assert_int_equal(dataset->view_groups.count, 2);
    assert_memory_equal(dataset->groups.ids, ((gid_t[]){0, 4000000}), 2 * sizeof(gid_t));
    assert_memory_equal(dataset->view_groups.ids, dataset->groups.ids, 2 * sizeof(gid_t));
}

static void a_file_may_be_saved_and_typed_in_many_ways(void **state)
{
    const char *const texts[] = {
        "memory:\n  host: 8G\n",
        "memory:\r\n  host: 8 GiB\r\n",
        "\xef\xbb\xbfmemory:\r\n  host: 8gb",
        "---\nmemory:   \n    host:\t'8G'  # a comment\n\n...\n",
        "{\"memory\": {\"host\": \"8192M\"}}",
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_succeeds(load(texts[index]));
        assert_int_equal(amount_of(config->host_memory, 1), 8 * GIB);
    }
    static const uint16_t wide[] = u"\ufeffthreads: 7\r\n";
    assert_succeeds(load_bytes((const char *)wide, sizeof wide - sizeof *wide));
    assert_int_equal(config->threads, 7);
}

static void one_value_serves_as_a_list(void **state)
{
    assert_succeeds(load("roots: /\ndatasets: {name: a, path: /, groups: 7}"));
    assert_true(config->root_count == 1 && !strcmp(config->roots[0], "/"));
    assert_int_equal(config->dataset_count, 1);
    assert_true(config->datasets->groups.count == 1 && config->datasets->groups.ids[0] == 7);
}

static void booleans_have_their_usual_spellings(void **state)
{
    const char *const words[] = {"true", "False", "True", "no", "YES", "off", "on", "[]"};
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        assert_succeeds(load_repeated(DATASET "    preload: ", words[index], 1, "\n"));
        assert_int_equal(config->datasets->preloads, index % 2 == 0);
    }
}

static void an_empty_list_means_none(void **state)
{
    const char *const lists[] = {"", "[]", "~", "\n#      - root"};
    for (size_t index = 0; index < COUNT_OF(lists); index++) {
        assert_succeeds(load_repeated(DATASET "    groups: ", lists[index], 1, "\n"));
        assert_true(config->datasets->is_restricted);
        assert_int_equal(config->datasets->groups.count, 0);
    }
    assert_succeeds(load("gpus: []"));
    assert_true(config->has_gpu_list && !config->gpus.count);
}

static void metrics_are_on_a_numeric_address_or_localhost(void **state)
{
    assert_succeeds(load("metrics: localhost:80"));
    const struct sockaddr_in *four = (struct sockaddr_in *)&config->metrics;
    assert_int_equal(ntohl(four->sin_addr.s_addr), INADDR_LOOPBACK);

    assert_succeeds(load("metrics: '[::1]:65535'"));
    const struct sockaddr_in6 *six = (struct sockaddr_in6 *)&config->metrics;
    assert_int_equal(six->sin6_family, AF_INET6);
    assert_true(IN6_IS_ADDR_LOOPBACK(&six->sin6_addr));
    assert_int_equal(ntohs(six->sin6_port), 65535);

    const char *const texts[] = {"9464",   ":9464",  "localhost:", "localhost:0", "localhost:65536",
                                 "a.b:80", "::1:80", "[:80",       "[]:80",       "true"};
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_false(load_repeated("metrics: '", texts[index], 1, "'"));
        assert_non_null(strstr(error.message, "is not an address and a port"));
    }
    assert_false(load("metrics: [::1]:9464\n"));
    assert_non_null(strstr(error.message, "; put an IPv6 address in quotes"));
}

static void paths_are_canonical_or_warned_of(void **state)
{
    assert_succeeds(load("roots:\n"
                         "  - /proc/self/cwd/.\n"
                         "  - /no-such//a/./b/../c/\n"
                         "  - /no-such/../..\n"
                         "datasets: [{name: a, path: /no-such/..a}]\n"));
    assert_string_equal(config->roots[0], folder);
    assert_string_equal(config->roots[1], "/no-such/a/c");
    assert_string_equal(config->roots[2], "/");
    assert_string_equal(config->datasets->path, "/no-such/..a");
    assert_int_equal(config->warning_count, 3);
    assert_string_equal(config->warnings[2],
                        FILE_NAME ":5: datasets[0].path: /no-such/..a: No such file or directory");

    assert_succeeds(load("roots: /no-such, /b\ndatasets: {name: a, path: /no-such/*.npy}"));
    assert_non_null(strstr(config->warnings[0], "; a list is written like [/data, /scratch]"));
    assert_non_null(strstr(config->warnings[1], "; patterns are not expanded"));
}

static void a_bad_key_is_named_with_its_line(void **state)
{
    assert_refused("\nmemory:\n  gpu: 8G\n",
                   ":3: memory.gpu: there is no such key; the keys here are device and host");
    assert_refused(DATASET "    options: {window: 0}\n",
                   ":4: datasets[0].options.window: the option 'window': it must be a whole number "
                   "from 1 to 2147483647, not '0'");
    assert_refused("threads:\r\n\r\nthreads: 2\r\n",
                   ":3: threads: this key is on line 1 too; keep one of them");
    assert_refused("memory:\n  host:8G\n", ":1: memory: write 'key: value', with a space after the "
                                           "colon; the keys here are device and host");
    assert_refused("memory: 8G",
                   ":1: memory: keys are needed, not one value; the keys here are device and host");
    assert_refused("memory:\n  - host: 8G",
                   ":1: memory: keys are needed, not a list; the keys here are device and host");
    assert_refused("memory:\n  host:\u00a08G", ":1: memory: this has a no-break space, so type "
                                               "ordinary ones; the keys here are device and host");
    assert_refused("memory: {[a]: 1}",
                   ":1: memory: a key must be a word; the keys here are device and host");
    assert_refused("memory:\n\u00a0\u00a0host: 8G\n",
                   ":2: \u00a0\u00a0host: this has a no-break space; type ordinary spaces");
}

static void a_bad_value_is_named_with_its_full_key(void **state)
{
    assert_refused("memory: {host: lots}",
                   ":1: memory.host: 'lots' is not a size; write it like 512MiB, 8G or 25%");
    assert_refused("threads: 0", ":1: threads: '0' is not a whole number from 1 to 1024");
    assert_refused("threads: [1]", ":1: threads: one value is needed, not a list");
    assert_refused("gpus: 0, 1",
                   ":1: gpus: '0, 1' is not a whole number from 0 to 63; list GPUs like [0, 1]");
    assert_refused("gpus: 2",
                   ":1: gpus: 2 could be a count or one GPU's number; list GPUs like [0, 1]");
    assert_refused(DATASET "    preload: 1",
                   ":4: datasets[0].preload: 1 could be a count or one GPU's number; list GPUs "
                   "like [0, 1], or write true for host memory");
    assert_refused("gpus: [1, 1]", ":1: gpus[1]: GPU 1 is in the list twice");
    assert_refused("roots:\n- /\n- ~/a", ":3: roots[1]: '~/a' is not an absolute path; ~ and "
                                         "variables are not expanded, so write it in full");
    assert_refused("cache_dir: cache",
                   ":1: cache_dir: 'cache' is not an absolute path; begin it with /");
    assert_refused("memory: {host: 32}",
                   ":1: memory.host: '32' has no unit; write it like 512MiB, 8G or 25%");
    assert_refused("roots: \"/a\\0b\"", ":1: roots: the text has a NUL character");
    assert_refused("limits: {message_size: 257M}",
                   ":1: limits.message_size: give a size from 64.0 KiB to 256.0 MiB");
    assert_refused("limits: {message_size: 50%}",
                   ":1: limits.message_size: give a size from 64.0 KiB to 256.0 MiB");
    assert_false(load_repeated("socket: /", "s", 107, ""));
    assert_non_null(strstr(error.message, "a socket's full path has at most 107 bytes"));
}

static void a_bad_dataset_is_refused(void **state)
{
    assert_refused(DATASET "  - name: b\n", ":4: datasets[1].path: a value is needed");
    assert_refused(DATASET "  - {name: '', path: /}", ":4: datasets[1].name: a value is needed");
    assert_refused(DATASET "  - {name: a, path: /}",
                   ":4: datasets[1].name: 'a' is the name of datasets[0] too");
    assert_refused(DATASET "  - {name: a/b, path: /}",
                   ":4: datasets[1].name: a name has at most 255 bytes and no '/'");
    assert_succeeds(load_repeated("datasets: {path: /, name: ", "n", 255, "}"));
    assert_false(load_repeated("datasets: {path: /, name: ", "n", 256, "}"));
    assert_refused(DATASET "    options: {mode: blue}",
                   ":4: datasets[0].options.mode: the option 'mode': it must be rgb, gray or "
                   "native, not 'blue'");
    assert_refused(DATASET "    groups: [root, no-such]",
                   ":4: datasets[0].groups[1]: there is no group 'no-such'; make it, or give its "
                   "number");
    assert_refused(
        DATASET "    groups: 4294967296",
        ":4: datasets[0].groups: '4294967296' is not a whole number from 0 to 4294967294");
    assert_refused(DATASET "    preload: [1]\ngpus: [0]",
                   ":4: datasets[0].preload: GPU 1 is not among the daemon's 'gpus'");
}

static void datasets_of_one_path_have_the_same_groups_in_any_order(void **state)
{
    assert_succeeds(load(DATASET "    groups: [1, 2]\n  - {name: b, path: /, groups: [2, 1]}"));
    assert_refused(DATASET "    groups: [1, 2]\n  - {name: b, path: /, groups: [2, 2]}",
                   ":5: datasets[1].path: 'a' has this path too, so give both the same groups");
}

static void bad_syntax_names_its_cause(void **state)
{
    const char *const tabs[] = {"memory:\n\thost: 8G\n", "roots:\n-\t/a\n",
                                "threads: 1\n\tgpus: 1"};
    for (size_t index = 0; index < COUNT_OF(tabs); index++) {
        assert_false(load(tabs[index]));
        assert_memory_equal(error.message, FILE_NAME ":2: ", strlen(FILE_NAME ":2: "));
        assert_non_null(strstr(error.message, "; YAML cannot be indented with a tab"));
    }
    assert_false(load("socket:\u00a0/a\n\nthreads: 1\n"));
    assert_non_null(strstr(error.message, "; line 1 has a no-break space"));
    assert_false(load("datasets:\n  - name: a\n   path: /\n"));
    assert_non_null(strstr(error.message, "; indent it as far as the keys or items"));
    assert_false(load("```yaml\nthreads: 1\n```\n"));
    assert_non_null(strstr(error.message, "; remove the lines with ```"));
    assert_refused("\n# caf\xe9 au lait\n",
                   ":2: invalid trailing UTF-8 octet; save the file as plain UTF-8 text");
    assert_refused("threads: 1\n---\nthreads: 2\n", ":2: a second document begins; remove the ---");
}

static void limits_are_kept(void **state)
{
    assert_succeeds(load_repeated("", "#", DOCUMENT_BYTES_MAX, ""));
    assert_fails(load_repeated("", "#", DOCUMENT_BYTES_MAX + 1, ""), ERROR_INVALID,
                 FILE_NAME ": the file is larger than the limit of 1.0 MiB");
    assert_fails(load_repeated("roots: ", "[", 500000, ""), ERROR_INVALID,
                 FILE_NAME ":1: this is nested more than 16 deep");
    assert_fails(load_repeated("roots: [&a /", ", *a", 1024, "]"), ERROR_INVALID,
                 FILE_NAME ":1: there are more than 1024 anchors, aliases and tags");
    assert_fails(load_repeated("roots: [/", ", /", 256, "]"), ERROR_INVALID,
                 FILE_NAME ":1: roots: the list has 257 items, and the limit is 256");
    assert_refused("roots: &a [*a]", ":1: roots[0]: one value is needed, not a list");
}

static void only_a_regular_file_is_read(void **state)
{
    assert_fails(load_path("."), ERROR_INVALID,
                 ".: this is a folder; give the path of a YAML file");
    assert_int_equal(mkfifo("pipe", S_IRWXU), 0);
    assert_fails(load_path("pipe"), ERROR_INVALID,
                 "pipe: this is not a regular file; give the path of a YAML file");
    unlink("pipe");
    assert_fails(load_path("pipe"), ERROR_NOT_FOUND, "pipe: No such file or directory");
}

static void a_configuration_lives_until_its_last_release(void **state)
{
    assert_succeeds(load("socket: /old"));
    struct config *old = config_retain(config);
    assert_succeeds(load("socket: /new"));
    assert_string_equal(old->socket, "/old");
    config_release(old);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_left_out_or_empty_has_its_default),
        cmocka_unit_test(the_shipped_file_keeps_the_defaults),
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(a_file_may_be_saved_and_typed_in_many_ways),
        cmocka_unit_test(one_value_serves_as_a_list),
        cmocka_unit_test(booleans_have_their_usual_spellings),
        cmocka_unit_test(an_empty_list_means_none),
        cmocka_unit_test(metrics_are_on_a_numeric_address_or_localhost),
        cmocka_unit_test(paths_are_canonical_or_warned_of),
        cmocka_unit_test(a_bad_key_is_named_with_its_line),
        cmocka_unit_test(a_bad_value_is_named_with_its_full_key),
        cmocka_unit_test(a_bad_dataset_is_refused),
        cmocka_unit_test(datasets_of_one_path_have_the_same_groups_in_any_order),
        cmocka_unit_test(bad_syntax_names_its_cause),
        cmocka_unit_test(limits_are_kept),
        cmocka_unit_test(only_a_regular_file_is_read),
        cmocka_unit_test(a_configuration_lives_until_its_last_release),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
