#include "tests/fuzz/folder.h"

#include "tests/fuzz/script.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <jpeglib.h>

enum {
    SAMPLES = 6,
    SIDE = 24,
    OPEN_FOLDERS_MAX = 4,
};

static char folder[] = "/tmp/gpufeed-fuzz-XXXXXX";
static uint8_t pixels[SAMPLES][SIDE][SIDE * 3];

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void save_array(const char *name, const char *mode)
{
    char header[118];
    snprintf(header, sizeof header,
             "{'descr': '|u1', 'fortran_order': False, 'shape': (%d, %d, %d, 3)}", SAMPLES, SIDE,
             SIDE);
    gzFile file = gzopen(path_of(name), mode);
    EXPECT(gzwrite(file, "\x93NUMPY\1\0\x76\0", 10) > 0 && gzprintf(file, "%-117s\n", header) > 0);
    EXPECT(gzwrite(file, pixels, sizeof pixels) > 0 && gzclose(file) == Z_OK);
}

/* The last is narrower than the others, and the one before it is cut short. */
static void save_picture(int number)
{
    char name[32];
    snprintf(name, sizeof name, "pictures/%c", 'a' + number / 3);
    mkdir(path_of(name), S_IRWXU);
    snprintf(name, sizeof name, "pictures/%c/%d.jpg", 'a' + number / 3, number);
    FILE *file = fopen(path_of(name), "we");
    EXPECT(file);

    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&(struct jpeg_error_mgr){0})};
    jpeg_create_compress(&encoder);
    jpeg_stdio_dest(&encoder, file);
    encoder.image_width = number == SAMPLES - 1 ? SIDE / 2 : SIDE;
    encoder.image_height = SIDE;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_start_compress(&encoder, TRUE);
    for (int row = 0; row < SIDE; row++) {
        jpeg_write_scanlines(&encoder, &(JSAMPROW){pixels[number][row]}, 1);
    }
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    EXPECT(number != SAMPLES - 2 || ftruncate(fileno(file), ftell(file) - 50) == 0);
    EXPECT(fclose(file) == 0);
}

const char *folder_create(void)
{
    for (size_t index = 0; index < sizeof pixels; index++) {
        ((uint8_t *)pixels)[index] = (uint8_t)(index * index / 7);
    }
    EXPECT(mkdtemp(folder) && mkdir(path_of("pictures"), S_IRWXU) == 0);
    save_array("rows.npy", "wT");
    save_array("rows.npy.gz", "w");
    for (int number = 0; number < SAMPLES; number++) {
        save_picture(number);
    }
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

void folder_remove(void)
{
    nftw(folder, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
}
