/* A NIfTI or Analyze file is one volume, with the values and the type that nibabel gives it. */
#include "daemon/formats/nifti/header.h"
#include "daemon/formats/table.h"

#include "base/memory.h"
#include "base/size.h"

#include <inttypes.h>
#include <math.h>
#include <nifti/nifti1.h>

#define VOLUME_BYTES_MAX (4 * GIB) /* once it is scaled */
#define VOXEL_OFFSET_MAX GIB

enum {
    SPACE_AXES = 3,
    EXTENDER_BYTES = sizeof(nifti1_extender),
};

static const struct voxel_type {
    int code;
    enum dtype dtype;
    uint32_t components;
} voxel_types[] = {
    {DT_UINT8, DTYPE_UINT8, 1},         {DT_INT8, DTYPE_INT8, 1},
    {DT_UINT16, DTYPE_UINT16, 1},       {DT_INT16, DTYPE_INT16, 1},
    {DT_UINT32, DTYPE_UINT32, 1},       {DT_INT32, DTYPE_INT32, 1},
    {DT_UINT64, DTYPE_UINT64, 1},       {DT_INT64, DTYPE_INT64, 1},
    {DT_FLOAT32, DTYPE_FLOAT32, 1},     {DT_FLOAT64, DTYPE_FLOAT64, 1},
    {DT_COMPLEX64, DTYPE_COMPLEX64, 1}, {DT_COMPLEX128, DTYPE_COMPLEX128, 1},
    {DT_RGB24, DTYPE_UINT8, 3},         {DT_RGBA32, DTYPE_UINT8, 4},
};

static const struct voxel_type *find_type(int code, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(voxel_types); index++) {
        if (voxel_types[index].code == code) {
            return &voxel_types[index];
        }
    }
    if (code == DT_FLOAT128 || code == DT_COMPLEX256) {
        error_set(error, ERROR_DATA, "its voxels are 128-bit floats; save them with 64 bits");
    } else if (code == DT_BINARY) {
        error_set(error, ERROR_DATA, "its voxels are single bits; save them as uint8");
    } else {
        error_set(error, ERROR_DATA, "the header has the unknown datatype %d; replace the file",
                  code);
    }
    return NULL;
}

/* Time, a vector's components or a colour's make the channels, whichever there is. */
static bool find_shape(const struct nifti_header *header, const struct voxel_type *type,
                       struct shape *shape, struct error *error)
{
    if (header->rank < 1 || header->rank > NIFTI_AXES_MAX) {
        return fail(error, ERROR_DATA,
                    "the header gives %" PRId64 " axes, not 1 to %d; replace the file",
                    header->rank, NIFTI_AXES_MAX);
    }
    *shape = (struct shape){type->dtype, SPACE_AXES + 1, {1, 1, 1, type->components}};
    for (int axis = 0; axis < header->rank; axis++) {
        const int64_t size = header->sizes[axis];
        int64_t *place = &shape->sizes[MIN(axis, SPACE_AXES)];
        if (size < 1) {
            return fail(error, ERROR_DATA,
                        "the header gives axis %d a size of %" PRId64 "; replace the file",
                        axis + 1, size);
        }
        if (size > 1 && *place > 1) {
            return fail(error, ERROR_DATA,
                        "it has two axes beyond x, y and z, of %" PRId64 " and %" PRId64
                        ", and only one can be the channels; save it with four axes",
                        *place, size);
        }
        *place *= size;
    }
    return true;
}

static bool find_offset(const struct nifti_header *header, bool is_paired, uint64_t *offset,
                        struct error *error)
{
    const uint32_t least = is_paired ? 0 : header->bytes + EXTENDER_BYTES;
    if (header->expects_pair && header->offset < least) {
        return fail(error, ERROR_DATA,
                    "it is a header whose voxels are in another file; name the two NAME.hdr and "
                    "NAME.img");
    }
    /* Some writers leave it 0, for right after the header. nibabel takes the header for voxels. */
    if (header->offset == 0 && (is_paired || !header->has_extensions)) {
        *offset = least;
        return true;
    }
    if (!(header->offset >= least && header->offset <= VOXEL_OFFSET_MAX)) {
        return fail(error, ERROR_DATA,
                    "the header puts the voxels at byte %.0f, not between %" PRIu32
                    " and the limit of %s; replace the file",
                    header->offset, least, size_text(VOXEL_OFFSET_MAX).text);
    }
    *offset = (uint64_t)header->offset;
    return true;
}

static bool add_scaling(struct encoding *encoding, const struct nifti_header *header,
                        struct error *error)
{
    if (header->slope == 1 && header->intercept == 0) {
        return true;
    }
    if (!isfinite(fabs(header->slope) * 0x1p64 + fabs(header->intercept))) {
        return fail(error, ERROR_DATA,
                    "the header's slope of %g and intercept of %g give no finite values; replace "
                    "the file or pass scaled=False",
                    header->slope, header->intercept);
    }
    const bool is_complex = dtypes[encoding->shape.dtype].kind == KIND_COMPLEX;
    encoding->stored_type = encoding->shape.dtype;
    encoding->shape.dtype = is_complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
    encoding->slope = header->slope;
    encoding->intercept = header->intercept;
    encoding_add(encoding, codec_scale);
    return true;
}

static bool find_encoding(const struct nifti_header *header, const struct stream *voxels,
                          bool is_unscaled, struct encoding *encoding, struct error *error)
{
    const struct voxel_type *type = find_type(header->datatype, error);
    if (!type || !find_shape(header, type, &encoding->shape, error)) {
        return false;
    }
    if (voxels->packing) {
        encoding_add(encoding, codec_gunzip);
    }
    if (header->is_big_endian) {
        encoding_add(encoding, codec_byte_swap);
    }
    encoding_add(encoding, codec_transpose);

    /* A colour's components lie together, as a record's member does, and are never scaled. */
    const struct shape stored = encoding->shape;
    if (type->components > 1) {
        encoding->record_bytes = type->components;
        encoding->record_axes = SPACE_AXES;
    } else if (!is_unscaled && !add_scaling(encoding, header, error)) {
        return false;
    }

    uint64_t bytes = 0;
    if (!shape_bytes(&encoding->shape, 1, &bytes) || bytes > VOLUME_BYTES_MAX) {
        return fail(error, ERROR_DATA,
                    "the volume is %s of %s, past the limit of %s; save it in parts",
                    shape_text(&stored).text, dtypes[encoding->shape.dtype].name,
                    size_text(VOLUME_BYTES_MAX).text);
    }
    return shape_bytes(&stored, 1, &encoding->kept_bytes);
}

/* An .img has no header, and its first voxels may look like gzip's magic. So its name decides. */
static struct stream find_voxels(const struct source *source)
{
    const struct catalog *listing = source->listing;
    if (!listing->has_pairs) {
        return source->stream;
    }
    const size_t file = listing->source_count + source->stream.file;
    const bool is_gzipped = name_ends_with(catalog_name(listing, file), ".gz");
    return (struct stream){
        .file = (uint32_t)file,
        .size = is_gzipped ? STREAM_SIZE_UNKNOWN : listing->files[file].size,
        .stored_bytes = listing->files[file].size,
        .packing = is_gzipped ? PACKING_GZIP : PACKING_NONE,
    };
}

static bool add_volume(struct catalog *catalog, const struct encoding *encoding,
                       const struct extent *extent, struct error *error)
{
    struct field *field = catalog_add_field(catalog, "volume", error);
    if (!field) {
        return false;
    }
    field->extents = allocate(1, sizeof *field->extents, error);
    if (!field->extents) {
        return false;
    }
    field->extents[0] = *extent;
    field->extent_count = 1;
    field->rows = 1;
    field->layout = LAYOUT_SAMPLES;
    field->encoding = *encoding;
    return true;
}

/* With no magic, it must have an .img beside it, as Analyze does, or end before the magic. */
static bool recognizes(const struct source *source)
{
    struct nifti_header header;
    return nifti_header_parse(source, &header) &&
           (!header.is_analyze || source->listing->has_pairs || source->head_size < header.bytes);
}

static bool scan(struct catalog *catalog, struct source *source, struct error *error)
{
    const struct catalog *listing = source->listing;
    struct nifti_header header;
    nifti_header_parse(source, &header);
    if (source->head_size < header.bytes) {
        return fail(error, ERROR_DATA, "the header is cut off after %zu bytes; replace the file",
                    source->head_size);
    }
    const struct stream voxels = find_voxels(source);
    struct encoding encoding = {0};
    uint64_t offset = 0;
    if (!find_offset(&header, listing->has_pairs, &offset, error) ||
        !find_encoding(&header, &voxels, listing->options.is_unscaled, &encoding, error)) {
        return false;
    }
    if (!stream_check_room(&voxels, offset + encoding.kept_bytes, error)) {
        return listing->has_pairs && fail_within(error, "its .img");
    }
    struct extent extent = {.file = voxels.file, .offset = offset, .bytes = encoding.kept_bytes};
    if (voxels.packing) {
        encoding.skipped_bytes = offset;
        extent.offset = 0;
        extent.bytes = voxels.stored_bytes;
    }
    return add_volume(catalog, &encoding, &extent, error);
}

const struct format format_nifti = {
    .name = "nifti",
    .description = "a NIfTI file",
    .endings = (const char *const[]){".nii", ".hdr", NULL},
    .options = OPTION_SCALED | OPTION_CLASSES,
    .may_be_gzipped = true,
    .fills_folders = true,
    .is_loose = true,
    .has_volumes = true,
    .recognizes = recognizes,
    .scan = scan,
};
