#include "tests/fuzz/bundle.h"

#include "tests/fuzz/mend.h"

#include <assert.h>
#include <ctype.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    LINE_BYTES_MAX = 200
};

static const char mark[] = "\n==> ";

/* Returns how many bytes the line took. */
static size_t take_line(char line[LINE_BYTES_MAX], const uint8_t *bytes, size_t size)
{
    size_t length = 0;
    while (length < size && length < LINE_BYTES_MAX - 1 && bytes[length] != '\n') {
        length++;
    }
    memcpy(line, bytes, length);
    line[length] = '\0';
    return length + (length < size);
}

/* No input may reach outside the folder. */
static bool find_path(char path[PATH_MAX], const char *folder, const char *name)
{
    for (const char *letter = name; *letter; letter++) {
        if (!isalnum((unsigned char)*letter) && !strchr("._-/", *letter)) {
            return false;
        }
    }
    return !strstr(name, "..") && snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static void make_parents(char *path, size_t known_length)
{
    for (char *slash = strchr(path + known_length, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* A name that cannot be a file's, such as a folder's, is passed over. */
static void write_file(const char *folder, uint8_t *bytes, size_t size)
{
    char name[LINE_BYTES_MAX];
    char path[PATH_MAX];
    const size_t taken = take_line(name, bytes, size);
    bytes += taken;
    size -= taken;
    if (!find_path(path, folder, name)) {
        return;
    }
    mend_pngs(bytes, size);
    if (strstr(name, ".tar")) {
        mend_tar(bytes, size);
    } else if (strstr(name, ".tfrecord") && !strstr(name, ".json")) {
        mend_tfrecord(bytes, size);
    } else if (strstr(name, ".npz")) {
        mend_zip(bytes, size);
    }
    const char *ending = strrchr(name, '.');
    const bool is_gzipped = size >= 3 && !memcmp(bytes, "\x1f\x8b\x08", 3);
    make_parents(path, strlen(folder));
    gzFile file = gzopen(path, ending && !strcmp(ending, ".gz") && !is_gzipped ? "wb1" : "wbT");
    if (file) {
        gzwrite(file, bytes, (unsigned)size);
        const int result = gzclose(file);
        assert(result == Z_OK);
    }
}

static bool take_request(struct bundle *bundle, const char *folder, char *line)
{
    if (!find_path(bundle->path, folder, strsep(&line, " "))) {
        return false;
    }
    while (line) {
        char *value = strsep(&line, " ");
        const char *name = strsep(&value, "=");
        struct error error;
        if (!value || !options_set(&bundle->options, name, &value, 1, &error)) {
            return false;
        }
    }
    return true;
}

bool bundle_unpack(struct bundle *bundle, const char *folder, uint8_t *bytes, size_t size)
{
    *bundle = (struct bundle){0};
    const int result = mkdir(folder, 0700);
    assert(result == 0);
    char line[LINE_BYTES_MAX];
    take_line(line, bytes, size);
    if (!take_request(bundle, folder, line)) {
        return false;
    }
    const uint8_t *end = bytes + size;
    uint8_t *next = memmem(bytes, size, mark, strlen(mark));
    while (next) {
        uint8_t *file = next + strlen(mark);
        next = memmem(file, (size_t)(end - file), mark, strlen(mark));
        write_file(folder, file, (size_t)((next ? next : end) - file));
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

void bundle_remove(struct bundle *bundle, const char *folder)
{
    options_finalize(&bundle->options);
    const int result = nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    assert(result == 0);
}
