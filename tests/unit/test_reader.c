/* Every test runs twice: with io_uring, and with the linker's help as if it were refused. */
#include "daemon/io/reader.h"

#include "daemon/io/stamp.h"
#include "tests/unit/loop_fixture.h"

#include <liburing.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define CHANGED "the file has changed since the dataset was opened; open the dataset again"

enum {
    FILE_BYTES = 12000001,
    PAGE_BYTES_MIN = 4096,
};

static int rings_granted;
static bool is_ring_refused_here;
static struct reader *reader;
static char path[sizeof P_tmpdir "/gpufeed-test-XXXXXX"];
static struct stat catalogued;
static uint8_t content[FILE_BYTES];
static uint8_t target[FILE_BYTES];

int real_queue_init(unsigned entries, struct io_uring *ring,
                    unsigned flags) __asm__("__real_io_uring_queue_init");
int rationed_queue_init(unsigned entries, struct io_uring *ring,
                        unsigned flags) __asm__("__wrap_io_uring_queue_init");

int rationed_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
    if (rings_granted-- <= 0) {
        return -EPERM;
    }
    int result = real_queue_init(entries, ring, flags);
    is_ring_refused_here |= result < 0;
    return result;
}

static int set_up(int rings)
{
    open_loop();
    for (size_t index = 0; index < FILE_BYTES; index++) {
        content[index] = (uint8_t)draw(0, 255);
    }
    memcpy(path, P_tmpdir "/gpufeed-test-XXXXXX", sizeof path);
    int file = mkstemp(path);
    assert_int_equal(write(file, content, FILE_BYTES), FILE_BYTES);
    assert_int_equal(fstat(file, &catalogued), 0);
    close(file);

    rings_granted = rings;
    assert_succeeds(reader = reader_create(&loop, 1, &error));
    if (!is_ring_refused_here) {
        assert_string_equal(reader_method(reader), rings == INT_MAX ? "io_uring" : "pread");
    }
    return 0;
}

static int set_up_with_rings(void **state)
{
    return set_up(INT_MAX);
}

/* The rings that were granted before the refusal must be closed too. */
static int set_up_without_rings(void **state)
{
    return set_up(2);
}

static int tear_down(void **state)
{
    unlink(path);
    reader_destroy(reader);
    close_loop();
    is_ring_refused_here = false;
    return 0;
}

struct request {
    struct task task;
    struct read *reads;
    size_t count;
};

static void run_request(struct task *task, unsigned thread)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    reader_read(reader, thread, request->reads, request->count);
}

static void do_nothing(struct task *task)
{
}

/* Returns whether the first read succeeded. */
static bool perform(struct read *reads, size_t count)
{
    if (is_ring_refused_here && rings_granted > 2) {
        skip();
    }
    struct request request = {{.run = run_request, .done = do_nothing}, reads, count};
    reader_submit(reader, &request.task);
    run_loop();
    return read_check(reads, &error);
}

static struct read read_of(uint64_t offset, uint64_t bytes)
{
    return (struct read){
        .path = path,
        .offset = offset,
        .bytes = bytes,
        .target = target + offset,
        .file_size = FILE_BYTES,
        .file_stamp = stamp_of(&catalogued, false),
    };
}

static bool read_start(void)
{
    struct read read = read_of(0, 100);
    return perform(&read, 1);
}

static void set_modified(struct timespec time)
{
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0), 0);
}

static void each_read_gets_its_own_bytes_and_no_more(void **state)
{
    static uint8_t expected[FILE_BYTES];
    struct read reads[READS_MAX];
    memset(expected, 0, FILE_BYTES);
    memset(target, 0, FILE_BYTES);
    for (int32_t index = 0; index < READS_MAX; index++) {
        int32_t share = FILE_BYTES / READS_MAX;
        int32_t offset = (READS_MAX - 1 - index) * share + draw(0, 100);
        reads[index] = read_of((uint64_t)offset, index ? (uint64_t)draw(1, share - 100) : 0);
        memcpy(expected + offset, content + offset, reads[index].bytes);
    }
    perform(reads, READS_MAX);
    for (size_t index = 0; index < READS_MAX; index++) {
        assert_int_equal(reads[index].result, 0);
    }
    assert_memory_equal(target, expected, FILE_BYTES);
}

static void leave_page_cache(void)
{
    int file = open(path, O_RDONLY);
    assert_int_equal(fsync(file), 0);
    assert_int_equal(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(file);
}

static uint64_t bytes_in_page_cache(void)
{
    static uint8_t pages[FILE_BYTES / PAGE_BYTES_MIN + 1];
    int file = open(path, O_RDONLY);
    void *mapped = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, file, 0);
    assert_int_equal(mincore(mapped, FILE_BYTES, pages), 0);
    munmap(mapped, FILE_BYTES);
    close(file);
    uint64_t count = 0;
    for (size_t index = 0; index < COUNT_OF(pages); index++) {
        count += pages[index] & 1;
    }
    return count * (uint64_t)getpagesize();
}

/* Long reads at odd places, up to the file's end, and a short one between each two. */
static void read_all_for_the_cache(void)
{
    struct read reads[READS_MAX];
    uint64_t end = FILE_BYTES;
    for (size_t index = 0; index < READS_MAX; index++) {
        uint64_t bytes = (uint64_t)(index % 2 ? draw(1, 100) : draw(300000, 740000));
        reads[index] = read_of(end - bytes, bytes);
        reads[index].is_for_cache = true;
        end -= bytes;
    }
    memset(target, 0, FILE_BYTES);
    leave_page_cache();
    perform(reads, READS_MAX);
    for (size_t index = 0; index < READS_MAX; index++) {
        assert_int_equal(reads[index].result, 0);
    }
    assert_int_equal(target[end - 1], 0);
    assert_memory_equal(target + end, content + end, FILE_BYTES - end);
}

static void cold_reads_for_the_cache_get_their_bytes(void **state)
{
    read_all_for_the_cache();
}

static void cold_reads_for_the_cache_stay_out_of_the_page_cache(void **state)
{
    struct statfs system;
    assert_int_equal(statfs(path, &system), 0);
    if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC) {
        skip();
    }
    read_all_for_the_cache();
    assert_in_range(bytes_in_page_cache(), 0, FILE_BYTES / 2);
}

static void a_cold_read_for_the_cache_that_meets_the_end_is_refused(void **state)
{
    struct read read = read_of(0, 1000000);
    read.offset = FILE_BYTES - 999999;
    read.is_for_cache = true;
    leave_page_cache();
    assert_fails(perform(&read, 1), ERROR_DATA, CHANGED);
}

static void a_missing_file_fails_only_its_own_reads(void **state)
{
    struct read reads[] = {read_of(0, 9), read_of(9, 9), read_of(18, 9), read_of(27, 9)};
    reads[1].path = "/proc/self/missing";
    reads[2].path = reads[1].path;
    assert_succeeds(perform(reads, COUNT_OF(reads)));
    assert_int_equal(reads[1].result, ENOENT);
    assert_int_equal(reads[2].result, ENOENT);
    assert_int_equal(reads[3].result, 0);
    assert_memory_equal(target + 27, content + 27, 9);
}

static void a_file_that_has_vanished_is_not_found(void **state)
{
    unlink(path);
    assert_fails(read_start(), ERROR_NOT_FOUND, "cannot read the file: No such file or directory");
}

static void a_file_that_was_rewritten_is_refused(void **state)
{
    set_modified((struct timespec){catalogued.st_mtim.tv_sec + 2, catalogued.st_mtim.tv_nsec});
    assert_fails(read_start(), ERROR_DATA, CHANGED);
}

static void a_file_that_has_shrunk_is_refused_even_with_its_old_time(void **state)
{
    assert_int_equal(truncate(path, FILE_BYTES - 1), 0);
    set_modified(catalogued.st_mtim);
    assert_fails(read_start(), ERROR_DATA, CHANGED);
}

static void a_read_that_meets_the_end_of_the_file_is_refused(void **state)
{
    struct read read = read_of(0, 100);
    read.offset = FILE_BYTES - 50;
    assert_fails(perform(&read, 1), ERROR_DATA, CHANGED);
}

static void a_pipe_in_the_files_place_does_not_block(void **state)
{
    unlink(path);
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_fails(read_start(), ERROR_DATA, CHANGED);
}

#define TEST(name)                                                       \
    {#name " with io_uring", name, set_up_with_rings, tear_down, NULL},  \
    {                                                                    \
#name " with pread", name, set_up_without_rings, tear_down, NULL \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_read_gets_its_own_bytes_and_no_more),
        TEST(cold_reads_for_the_cache_get_their_bytes),
        TEST(cold_reads_for_the_cache_stay_out_of_the_page_cache),
        TEST(a_cold_read_for_the_cache_that_meets_the_end_is_refused),
        TEST(a_missing_file_fails_only_its_own_reads),
        TEST(a_file_that_has_vanished_is_not_found),
        TEST(a_file_that_was_rewritten_is_refused),
        TEST(a_file_that_has_shrunk_is_refused_even_with_its_old_time),
        TEST(a_read_that_meets_the_end_of_the_file_is_refused),
        TEST(a_pipe_in_the_files_place_does_not_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
