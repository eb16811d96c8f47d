#include "daemon/codecs/images/tiff_stack.h"

#include <stdlib.h>
#include <string.h>

#define SHAPE_KEY "\"shape\": ["

static double number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? (double)strtoull(found + strlen(key), NULL, 10) : 1;
}

/* Of tifffile's JSON. The last shape counts, since the user's own metadata comes before it. */
static double count_elements(const char *text)
{
    double elements = 0;
    for (char *next = strstr(text, SHAPE_KEY); next; next = strstr(next, SHAPE_KEY)) {
        elements = (double)strtoull(next + strlen(SHAPE_KEY), &next, 10);
        while (*next == ',') {
            elements *= (double)strtoull(next + 1, &next, 10);
        }
    }
    return elements;
}

static double count_pages(const char *text, const struct raster *raster)
{
    if (*text == '{') {
        return count_elements(text) / raster->width / raster->height / raster->channels;
    }
    if (!strncmp(text, "ImageJ=", strlen("ImageJ="))) {
        return number_after(text, "\nimages=");
    }
    if (strstr(text, "<OME")) {
        return number_after(text, " SizeZ=\"") * number_after(text, " SizeT=\"") *
               number_after(text, " SizeC=\"") / raster->channels;
    }
    return 1;
}

bool tiff_check_not_stack(const struct tiff_file *file, const struct raster *raster,
                          struct error *error)
{
    const char *text = "";
    TIFFGetField(file->handle, TIFFTAG_IMAGEDESCRIPTION, &text);
    const double pages = text ? count_pages(text, raster) : 1;
    /*
     * A page that was cut out of a stack may keep its description. A whole stack has further pages,
     * or else their samples follow the first one's.
     */
    const double bytes =
        pages * raster->width * raster->height * (double)raster_pixel_bytes(raster);
    return pages < 2 || (TIFFLastDirectory(file->handle) && bytes > (double)file->bytes->size) ||
           fail(error, ERROR_DATA,
                "the TIFF is one array in %.9g pages, and only a single page can be read; save it "
                "as npy, or as one page of bands with tifffile's planarconfig=\"contig\"",
                pages);
}
