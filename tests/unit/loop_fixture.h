/* A loop for each test, which must end with no handle and no descriptor left open. */
#pragma once

#include "tests/unit/testing.h"

#include <uv.h>

static uv_loop_t loop;
static size_t descriptors_before;

static inline void open_loop(void)
{
    /* libuv keeps a pipe from its first loop on. */
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(uv_loop_close(&loop), 0);
    descriptors_before = count_descriptors();
    assert_int_equal(uv_loop_init(&loop), 0);
}

static inline void run_loop(void)
{
    assert_int_equal(uv_run(&loop, UV_RUN_DEFAULT), 0);
}

static inline void close_loop(void)
{
    run_loop();
    assert_int_equal(uv_loop_close(&loop), 0);
    assert_int_equal(count_descriptors(), descriptors_before);
}
