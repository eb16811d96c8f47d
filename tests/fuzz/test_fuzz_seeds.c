/* Plays the fuzzer's seeds, which must go on reaching the whole protocol as it changes. */
#include "tests/fuzz/fuzzer.h"

#include "proto/gpufeed.pb-c.h"
#include "tests/unit/testing.h"

#include <glob.h>
#include <stdio.h>

static void the_seeds_draw_every_kind_of_reply(void **state)
{
    uint64_t kinds = 0;
    glob_t seeds;
    assert_int_equal(glob(SEEDS "/*", 0, NULL, &seeds), 0);
    for (size_t index = 0; index < seeds.gl_pathc; index++) {
        uint8_t bytes[4096];
        FILE *file = fopen(seeds.gl_pathv[index], "re");
        assert_non_null(file);
        size_t size = fread(bytes, 1, sizeof bytes, file);
        assert_true(feof(file));
        fclose(file);

        reply_kinds_seen = 0;
        LLVMFuzzerTestOneInput(bytes, size);
        kinds |= reply_kinds_seen;
        bool was_refused = reply_kinds_seen >> GPUFEED__REPLY__KIND_ERROR & 1;
        if (was_refused && !strstr(seeds.gl_pathv[index], "/rudeness")) {
            fail_msg("a request of %s is refused", seeds.gl_pathv[index]);
        }
    }
    globfree(&seeds);

    for (unsigned index = 0; index < gpufeed__reply__descriptor.n_fields; index++) {
        const ProtobufCFieldDescriptor *kind = &gpufeed__reply__descriptor.fields[index];
        /* Progress comes only after a long wait. */
        if (!(kinds >> kind->id & 1) && kind->id != GPUFEED__REPLY__KIND_PROGRESS) {
            fail_msg("no seed draws the reply '%s'", kind->name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_seeds_draw_every_kind_of_reply)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
