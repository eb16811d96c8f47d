/*
 * libFuzzer's way into the parsers and decoders. GPUFEED_FUZZ_TARGET names a target, and so does
 * each folder of seeds that seed_files.py writes. The targets for formats differ only in their
 * seeds.
 */
#include "tests/fuzz/files.h"

#include "base/memory.h"
#include "daemon/formats/hdf5/scanner/main.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

/*
 * Within its limits a header may ask for gigabytes. Here they are refused, as on a small machine.
 */
const char *__asan_default_options(void) // NOLINT(bugprone-reserved-identifier,cert-dcl*)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

/* HDF5's scanner is this same program, started again. libFuzzer sees none of its coverage. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    if (*count > 1 && !strcmp((*arguments)[1], HDF5_SCANNER_ARGUMENT)) {
        hdf5_scanner_main();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *target = getenv("GPUFEED_FUZZ_TARGET");
    assert(target && "GPUFEED_FUZZ_TARGET is not set");
    struct error error;
    uint8_t *copy = allocate(size, 1, &error);
    assert(copy);
    memcpy(copy, bytes, size);
    if (!strcmp(target, "jpeg")) {
        play_jpeg(copy, size);
    } else if (!strcmp(target, "images")) {
        play_image(copy, size);
    } else {
        play_dataset(copy, size);
    }
    free(copy);
    return 0;
}
