#include "tests/fuzz/descriptors.h"

#include "base/size.h"
#include "daemon/core/keeper.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    KEPT_MAX = 8,
    PAGE_WORDS = 512,
};

static struct keepsake kept[KEPT_MAX];
static size_t received;

void descriptors_keep(int descriptor, const char *name)
{
    EXPECT(descriptor >= 0);
    struct keepsake *keepsake = &kept[received % KEPT_MAX];
    if (received++ >= KEPT_MAX) {
        close(keepsake->descriptor);
    }
    keepsake->descriptor = descriptor;
    snprintf(keepsake->name, sizeof keepsake->name, "%s", name);
}

void descriptors_forget(void)
{
    for (size_t index = 0; index < MIN(received, KEPT_MAX); index++) {
        close(kept[index].descriptor);
    }
    received = 0;
}

/* A page is all that a small dataset's record takes. */
static int copy_with_patches(int original, const Fuzz__Step *step)
{
    uint64_t words[PAGE_WORDS];
    ssize_t bytes = pread(original, words, sizeof words, 0);
    EXPECT(bytes >= (ssize_t)sizeof *words);
    for (size_t index = 0; index < step->n_patches; index++) {
        const Fuzz__Patch *patch = step->patches[index];
        words[patch->word % ((size_t)bytes / sizeof *words)] = patch->value;
    }
    int copy = memfd_create("patched", MFD_ALLOW_SEALING);
    EXPECT(write(copy, words, (size_t)bytes) == bytes);
    EXPECT(fcntl(copy, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0);
    return copy;
}

static int give_back(const Fuzz__Step *step)
{
    struct keepsake *keepsake =
        &kept[(received - 1 - step->age % MIN(received, KEPT_MAX)) % KEPT_MAX];
    Gpufeed__Request *request = step->request;
    if (request->kind_case == GPUFEED__REQUEST__KIND_KEEPSAKE && !*request->keepsake->name) {
        request->keepsake->name = keepsake->name;
    }
    return step->n_patches ? copy_with_patches(keepsake->descriptor, step)
                           : dup(keepsake->descriptor);
}

int descriptors_make(const Fuzz__Step *step)
{
    int ends[2] = {-1, -1};
    if (step->descriptor == FUZZ__STEP__DESCRIPTOR__RECEIVED && received) {
        ends[0] = give_back(step);
    } else if (step->descriptor == FUZZ__STEP__DESCRIPTOR__UNSEALED) {
        ends[0] = memfd_create("unsealed", 0);
        EXPECT(ftruncate(ends[0], PAGE_WORDS * sizeof(uint64_t)) == 0);
    } else if (step->descriptor == FUZZ__STEP__DESCRIPTOR__PIPE) {
        EXPECT(pipe(ends) == 0);
        close(ends[1]);
    }
    return ends[0];
}

size_t descriptors_count(void)
{
    size_t count = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    EXPECT(descriptors);
    while (readdir(descriptors)) {
        count++;
    }
    closedir(descriptors);
    return count;
}
