#include "kernels/digest.h"
#include "kernels/host/kernels.h"

#include "tests/unit/testing.h"

enum {
    WORDS = 40
};

/* A GPU adds the terms one by one, and its publishers must agree with the host's. */
static void the_host_adds_every_term_at_any_length(void **state)
{
    uint64_t words[WORDS];
    for (uint64_t index = 0; index < WORDS; index++) {
        words[index] = mix_in(1, index);
    }
    for (uint64_t bytes = 0; bytes <= sizeof words; bytes++) {
        uint64_t sum = bytes;
        const struct launch launch = {.kernel = KERNEL_DIGEST, .digest = {words, bytes, &sum}};
        uint64_t expected = sum;
        for (uint64_t index = 0; index < digest_term_count(&launch.digest); index++) {
            expected += digest_term(&launch.digest, index);
        }
        assert_succeeds(host_launch(&launch, &error));
        assert_int_equal(sum, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_adds_every_term_at_any_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
