#include "daemon/formats/nifti/header.h"

#include <byteswap.h>
#include <math.h>
#include <nifti/nifti1.h>
#include <nifti/nifti2.h>
#include <string.h>

#define SWAP(member) reverse(&(member), sizeof(member))

static void reverse(void *number, size_t size)
{
    uint8_t *bytes = number;
    for (size_t index = 0; index < size / 2; index++) {
        const uint8_t kept = bytes[index];
        bytes[index] = bytes[size - 1 - index];
        bytes[size - 1 - index] = kept;
    }
}

/* Writers leave the slope 0 or NaN to say that there is none. */
static bool take_scaling(struct nifti_header *header, double slope, double intercept)
{
    const bool is_set = isfinite(slope) && slope != 0;
    header->slope = is_set ? slope : 1;
    header->intercept = is_set ? intercept : 0;
    return is_set;
}

/* SPM keeps its scaling where NIfTI later put it, or else maps one range onto another. */
static void take_analyze_scaling(struct nifti_header *header, const nifti_1_header *stored)
{
    if (take_scaling(header, stored->scl_slope,
                     isfinite(stored->scl_inter) ? stored->scl_inter : 0)) {
        return;
    }
    const int32_t stored_range = (int32_t)((uint32_t)stored->glmax - (uint32_t)stored->glmin);
    const float scaled_range = stored->cal_max - stored->cal_min;
    if (stored_range != 0 && scaled_range != 0) {
        header->slope = (double)scaled_range / stored_range;
        header->intercept = stored->cal_min - header->slope * stored->glmin;
    }
}

/* FreeSurfer has two ways to write a surface with more vertices than 16 bits can count. */
static void take_surface_size(struct nifti_header *header, const nifti_1_header *stored)
{
    int64_t *sizes = header->sizes;
    if (header->rank < 3 || sizes[1] != 1) {
        return;
    }
    if (sizes[0] == -1 && sizes[2] == 1) {
        sizes[0] = stored->glmin;
    } else if (sizes[0] == 27307 && sizes[2] == 6) {
        sizes[0] *= sizes[2];
        sizes[2] = 1;
    }
}

static void parse_first(const uint8_t *head, struct nifti_header *header)
{
    nifti_1_header stored;
    memcpy(&stored, head, sizeof stored);
    if (header->is_big_endian) {
        for (int axis = 0; axis <= NIFTI_AXES_MAX; axis++) {
            SWAP(stored.dim[axis]);
        }
        SWAP(stored.datatype);
        SWAP(stored.vox_offset);
        SWAP(stored.scl_slope);
        SWAP(stored.scl_inter);
        SWAP(stored.cal_max);
        SWAP(stored.cal_min);
        SWAP(stored.glmax);
        SWAP(stored.glmin);
    }
    header->expects_pair = memcmp(stored.magic, "n+1", 4) != 0;
    header->is_analyze = header->expects_pair && memcmp(stored.magic, "ni1", 4) != 0;
    header->datatype = stored.datatype;
    header->offset = stored.vox_offset;
    header->rank = stored.dim[0];
    for (int axis = 0; axis < NIFTI_AXES_MAX; axis++) {
        header->sizes[axis] = stored.dim[axis + 1];
    }
    if (header->is_analyze) {
        take_analyze_scaling(header, &stored);
    } else {
        take_scaling(header, stored.scl_slope, stored.scl_inter);
        take_surface_size(header, &stored);
    }
}

static bool parse_second(const uint8_t *head, struct nifti_header *header)
{
    nifti_2_header stored;
    memcpy(&stored, head, sizeof stored);
    if (header->is_big_endian) {
        for (int axis = 0; axis <= NIFTI_AXES_MAX; axis++) {
            SWAP(stored.dim[axis]);
        }
        SWAP(stored.datatype);
        SWAP(stored.vox_offset);
        SWAP(stored.scl_slope);
        SWAP(stored.scl_inter);
    }
    header->expects_pair = !memcmp(stored.magic, "ni2", 4);
    header->datatype = stored.datatype;
    header->offset = (double)stored.vox_offset;
    header->rank = stored.dim[0];
    for (int axis = 0; axis < NIFTI_AXES_MAX; axis++) {
        header->sizes[axis] = stored.dim[axis + 1];
    }
    take_scaling(header, stored.scl_slope, stored.scl_inter);

    /* The magic's second half shows a transfer that changed line ends. Some writers omit it. */
    const bool is_intact =
        !memcmp(stored.magic + 4, "\r\n\032\n", 4) || !memcmp(stored.magic + 4, "\0\0\0\0", 4);
    return is_intact && (header->expects_pair || !memcmp(stored.magic, "n+2", 4));
}

static bool is_header_size(uint32_t bytes)
{
    return bytes == sizeof(nifti_1_header) || bytes == sizeof(nifti_2_header);
}

bool nifti_header_parse(const struct source *source, struct nifti_header *header)
{
    _Static_assert(sizeof source->head > sizeof(nifti_2_header), "the head holds any header");
    *header = (struct nifti_header){0};
    memcpy(&header->bytes, source->head, sizeof header->bytes);
    header->is_big_endian = !is_header_size(header->bytes);
    if (header->is_big_endian) {
        header->bytes = bswap_32(header->bytes);
    }
    if (!is_header_size(header->bytes)) {
        return false;
    }
    header->has_extensions = source->head[header->bytes] != 0;
    if (header->bytes == sizeof(nifti_2_header)) {
        return parse_second(source->head, header);
    }
    parse_first(source->head, header);
    return true;
}
