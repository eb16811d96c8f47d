/* The other tests lean on the simulated driver's strictness, so this shows that it is there. */
#include "tests/simulated_cuda/driver.h"

#include "tests/unit/testing.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static cuda_context context;
static uint8_t *memory; /* two granules of addresses, of which the first is mapped */
static _Alignas(16) uint8_t pinned[64];

static bool map(uint8_t *address, size_t bytes, int access)
{
    const struct cuda_allocation_properties properties = {
        CUDA_ALLOCATION_PINNED, CUDA_HANDLE_DESCRIPTOR, .location = {CUDA_LOCATION_DEVICE, 0}};
    cuda_allocation allocation = 0;
    return cuda.memory_create(&allocation, bytes, &properties, 0) == CUDA_OK &&
           cuda_map(allocation, address, bytes, 0, access, &error);
}

static int set_up(void **state)
{
    assert_int_equal(cuda.primary_retain(&context, 0), CUDA_OK);
    assert_int_equal(cuda.context_set(context), CUDA_OK);
    assert_int_equal(cuda.address_reserve((void **)&memory, 2 * GRANULARITY, 0, NULL, 0), CUDA_OK);
    assert_true(map(memory, GRANULARITY, CUDA_ACCESS_READ_WRITE));
    assert_int_equal(cuda.host_register(pinned, 32, CUDA_REGISTER_PORTABLE), CUDA_OK);
    return 0;
}

static int tear_down(void **state)
{
    /* A real context would have to be made anew. */
    context->failure = CUDA_OK;
    assert_int_equal(cuda.host_unregister(pinned), CUDA_OK);
    assert_int_equal(cuda.memory_unmap(memory, GRANULARITY), CUDA_OK);
    assert_int_equal(cuda.address_free(memory, 2 * GRANULARITY), CUDA_OK);
    return cuda.primary_release(0);
}

static void pinned_memory_is_read_late_and_pageable_memory_at_once(void **state)
{
    uint8_t pageable = 1;
    pinned[0] = 1;
    assert_int_equal(cuda.copy(memory, pinned, 1, CUDA_THREAD_STREAM), CUDA_OK);
    assert_int_equal(cuda.copy(memory + 1, &pageable, 1, CUDA_THREAD_STREAM), CUDA_OK);
    pinned[0] = 2;
    memset(&pageable, 2, 1);
    assert_int_equal(cuda.stream_wait(CUDA_THREAD_STREAM), CUDA_OK);
    assert_memory_equal(memory, "\2\1", 2);
}

static void a_copy_needs_a_context(void **state)
{
    assert_int_equal(cuda.context_pop(&context), CUDA_OK);
    assert_int_equal(cuda.copy(memory, pinned, 1, NULL), CUDA_INVALID_CONTEXT);
    assert_int_equal(cuda.context_push(context), CUDA_OK);
}

static void a_copy_must_end_within_its_pinned_range_and_its_mapping(void **state)
{
    assert_int_equal(cuda.copy(memory, pinned, 33, NULL), CUDA_INVALID_VALUE);
    assert_int_equal(cuda.copy(memory + GRANULARITY - 1, pinned, 2, NULL), CUDA_INVALID_VALUE);
}

static void mappings_are_whole_granules_and_go_whole(void **state)
{
    assert_false(map(memory + GRANULARITY, MIB, CUDA_ACCESS_READ));
    assert_int_equal(cuda.memory_unmap(memory, MIB), CUDA_INVALID_VALUE);
    assert_int_equal(cuda.memory_unmap(memory, 2 * GRANULARITY), CUDA_INVALID_VALUE);
    assert_int_equal(cuda.address_free(memory, 2 * GRANULARITY), CUDA_INVALID_VALUE);
}

static void memory_must_last_until_its_work_has_run(void **state)
{
    uint8_t *second = memory + GRANULARITY;
    assert_true(map(second, GRANULARITY, CUDA_ACCESS_READ));
    assert_int_equal(cuda.copy(second, memory, 1, NULL), CUDA_INVALID_VALUE);
    assert_int_equal(cuda.copy(memory, second, 1, NULL), CUDA_OK);
    assert_int_equal(cuda.memory_unmap(second, GRANULARITY), CUDA_OK);
    assert_int_equal(cuda.context_wait(), CUDA_ILLEGAL_ADDRESS);
    assert_int_equal(cuda.copy(memory, pinned, 1, NULL), CUDA_ILLEGAL_ADDRESS);
}

/* Gathers one row of 16 bytes, and returns the first failure. */
static int gather(const uint8_t *source, unsigned blocks)
{
    cuda_module module = NULL;
    cuda_function function = NULL;
    context->failure = CUDA_OK;
    assert_int_equal(cuda.module_load(&module, &(uint32_t){FAT_BINARY_MAGIC}), CUDA_OK);
    assert_int_equal(cuda.module_function(&function, module, "gather_16"), CUDA_OK);
    *(struct gather_job *)memory = (struct gather_job){source, memory + 32};
    struct launch launch = {KERNEL_GATHER, 1, memory, .row_bytes = 16};
    int result = cuda.launch(function, blocks, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&launch}, NULL);
    int failure = context->failure;
    context->failure = CUDA_OK;
    assert_int_equal(cuda.module_unload(module), CUDA_OK);
    context->failure = failure;
    return result ? result : cuda.context_wait();
}

static void a_kernel_needs_a_grid_and_aligned_device_memory(void **state)
{
    assert_int_equal(gather(memory + 64, 1), CUDA_OK);
    assert_int_equal(gather(memory + 64, 0), CUDA_INVALID_VALUE);
    assert_int_equal(gather(memory + 72, 1), CUDA_ILLEGAL_ADDRESS);
    assert_int_equal(gather(pinned, 1), CUDA_ILLEGAL_ADDRESS);
}

static void a_fault_file_spoils_the_context_at_the_next_launch(void **state)
{
    char path[] = "/tmp/gpufeed-fault-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    setenv("GPUFEED_SIMULATED_FAULT", path, 1);
    assert_int_equal(cuda.context_wait(), CUDA_OK);
    assert_int_equal(gather(memory + 64, 1), CUDA_ILLEGAL_ADDRESS);
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(cuda.stream_wait(CUDA_THREAD_STREAM), CUDA_ILLEGAL_ADDRESS);
    assert_int_equal(cuda.copy(memory, pinned, 1, NULL), CUDA_ILLEGAL_ADDRESS);
    assert_false(map(memory + GRANULARITY, GRANULARITY, CUDA_ACCESS_READ));
    unsetenv("GPUFEED_SIMULATED_FAULT");
}

static void a_forked_child_has_no_driver(void **state)
{
    pid_t child = fork();
    if (!child) {
        _exit(cuda.device_get(&(int){0}, 0));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), CUDA_NOT_INITIALIZED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pinned_memory_is_read_late_and_pageable_memory_at_once),
        TEST(a_copy_needs_a_context),
        TEST(a_copy_must_end_within_its_pinned_range_and_its_mapping),
        TEST(mappings_are_whole_granules_and_go_whole),
        TEST(memory_must_last_until_its_work_has_run),
        TEST(a_kernel_needs_a_grid_and_aligned_device_memory),
        TEST(a_fault_file_spoils_the_context_at_the_next_launch),
        TEST(a_forked_child_has_no_driver),
    };
    int count = 0;
    if (!getenv("GPUFEED_SIMULATED_GPUS") || !cuda_count_devices(&count, &error) || !count) {
        fputs("this needs the simulated driver; run it with ctest\n", stderr);
        return EXIT_FAILURE;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
