/* What each kernel is given. Every address in here is one that the launching device can reach. */
#pragma once

#include "base/dtype.h"
#include "kernels/frames.h"
#include "kernels/picture.h"

enum kernel {
    KERNEL_GATHER,      /* gather_jobs: copies rows */
    KERNEL_FRAMES_LIST, /* frames_jobs: lists their frames for nvCOMP; only a GPU has it */
    KERNEL_FRAMES_UNDO, /* frames_jobs: from what nvCOMP made to rows; only a GPU has it */
    KERNEL_JPEG_INDEX,  /* index_jobs: writes a JPEG's entries; only a GPU has it */
    KERNEL_JPEG_BLOCKS, /* jpeg_jobs: from the entropy-coded bits to planes of Y, Cb and Cr */
    KERNEL_JPEG_COLOUR, /* jpeg_jobs: from the planes to pixels */
    KERNEL_REMAP,       /* render_jobs: crops, pads, flips and converts; see remap.h */
    KERNEL_RESAMPLE,    /* render_jobs: the same, and interpolates; see render.h */
    KERNEL_SURVEY,      /* render_jobs: what their effects must know of the whole image */
    KERNEL_EFFECTS,     /* render_jobs: warps, blurs, changes colours and converts; see effects.h */
    KERNEL_ERASE,       /* render_jobs: fills a box of the target; see erase.h */
    KERNEL_SUMS,        /* render_jobs: adds up parts of the source; see moments.h */
    KERNEL_MOMENTS,     /* render_jobs: adds up those sums */
    KERNEL_MIX,         /* mix_jobs: blends or swaps each sample of a batch with the one before */
    KERNEL_DIGEST,      /* no jobs: hashes memory */
    KERNEL_COUNT,
};

/* Both addresses are multiples of the largest power of two, up to 16, that divides a row's size. */
struct gather_job {
    const uint8_t *source;
    uint8_t *target;
};

struct box {
    int32_t x;
    int32_t y;
    int32_t width;
    int32_t height;
};

/* A GPU block indexes one image, cut into at most so many spans. */
enum {
    JPEG_SPANS_MAX = 1024
};

struct index_job {
    uint8_t *indexed; /* a JPEG's cached form, with its entries still to be written */
    struct picture picture;
    uint32_t bit_count;
    bool is_done; /* the result; if not, the CPU must judge the file */
};

/* A GPU block decodes one tile: this many runs of one image. */
enum {
    JPEG_TILE_RUNS = 128
};

struct jpeg_job {
    /* The parts of an indexed JPEG that the rows of `runs` need; see jpeg_job_locate. */
    const struct jpeg_tables *tables;
    const struct jpeg_entry *entries;
    const uint32_t *words;
    uint32_t first_word;
    uint32_t word_count; /* at least 1 */

    uint8_t *planes;  /* scratch, covering `runs` */
    uint32_t *pixels; /* the result, covering `area`: red, green, blue and a spare byte */
    struct picture picture;
    struct box area;     /* in pixels; x and width are multiples of 8 */
    struct box runs;     /* in runs across and MCUs down */
    uint32_t first_tile; /* the tiles of the jobs before this one */
};

enum interpolation {
    INTERPOLATE_BILINEAR,
    INTERPOLATE_BICUBIC,
    INTERPOLATE_ALIASED, /* bilinear, and no wider for a reduction */
    INTERPOLATE_NEAREST, /* to a pixel's corner, as PyTorch's */
    INTERPOLATE_NEAREST_EXACT,
};

/* What lies past the ends of a source. */
enum border {
    BORDER_CONSTANT,
    BORDER_EDGE,
    BORDER_REFLECT,
    BORDER_SYMMETRIC,
};

/*
 * Where a sample's output comes from, along one axis. The source's pixels from `start`, `length`
 * of them, are stretched to `scaled`. Output pixel i shows the stretched pixel `first + step * i`
 * if `visible_begin <= i < visible_end`, and otherwise is padding. With a border that is not
 * constant, that pixel may lie past the ends.
 */
struct axis {
    int32_t start;
    int32_t length;
    int32_t scaled;
    int32_t first;
    int32_t size; /* of the output */
    int32_t visible_begin;
    int32_t visible_end;
    int16_t step; /* 1, or -1 when flipped */
    uint8_t interpolation;
    uint8_t border;
};

/* Those of a volume before its y and x. */
struct outer_axes {
    struct axis axes[2];
    int32_t strides[2];
};

/* A GPU block resizes RGB bytes to so much of its output. */
enum {
    PATCH_WIDTH = 256,
    PATCH_HEIGHT = 32,
};

struct render_job {
    const uint8_t *source;
    const struct jpeg_job *jpeg; /* for a GPU's resample: if set, its planes are the source */
    uint8_t *target;
    int32_t row_stride; /* of the source, in elements */
    int32_t pixel_stride;
    struct axis x;
    struct axis y;
    union {
        const struct outer_axes *outer; /* KERNEL_REMAP; may be NULL */
        const struct effects *effects;  /* KERNEL_SURVEY and KERNEL_EFFECTS */
        uint64_t noise_key;             /* KERNEL_ERASE */
    };
    union {
        struct survey *survey;
        struct affine *own_affine; /* in place of the render's, if that standardizes */
    };
    struct sums *sums;
};

/* (value - shift) * scale, in both precisions because most GPUs are slow to narrow a double. */
struct affine {
    double shift;
    double scale;
    float narrow_shift;
    float narrow_scale;
};

/* What the render_jobs of one launch have in common. */
struct render {
    enum dtype source_type;
    enum dtype target_type;
    int32_t channels;
    bool channels_first;
    const struct affine *affine; /* one for each channel, or NULL */
    int32_t largest_width;       /* of any job's output */
    int32_t largest_height;      /* counting the rows of all outer axes */
    int32_t largest_source;      /* in pixels */

    int32_t source_channels;
    enum interpolation interpolation; /* KERNEL_RESAMPLE */
    enum dtype pixel_type;            /* whose values the effects keep to */
    const double *fill;               /* for padding: one for each channel, or NULL for zeros */

    /* KERNEL_REMAP does these in order, before the affine map. */
    bool is_one_hot;
    bool clips;
    int8_t shift; /* of an integer's bits, to the left */
    double lowest;
    double highest;

    bool is_noise;       /* KERNEL_ERASE */
    bool pools_channels; /* KERNEL_MOMENTS */
    bool standardizes;   /* KERNEL_MOMENTS makes each job an affine map, for KERNEL_REMAP */
};

/* Some elements of each sample: `planes` of `rows` runs. */
struct mix_job {
    uint8_t *first; /* of them, in the first sample */
    uint64_t sample_bytes;
    uint32_t samples;
    enum dtype type; /* a float of up to 32 bits if it blends, and else unsigned and as narrow */
    bool blends;     /* or else they are replaced */
    float weight;    /* of a sample's own value */
    uint32_t planes;
    uint32_t rows;
    uint32_t run;
    uint32_t plane_stride;
    uint32_t row_stride;
};

struct digest {
    const uint64_t *words; /* readable to the next multiple of eight bytes */
    uint64_t bytes;
    uint64_t *sum; /* the digest is added to it */
};

struct launch {
    enum kernel kernel;
    uint32_t job_count;
    const void *jobs;
    union {
        uint64_t row_bytes;   /* KERNEL_GATHER */
        uint32_t tile_count;  /* KERNEL_JPEG_BLOCKS */
        uint32_t largest_mix; /* KERNEL_MIX: the most elements of a sample in any job */
        struct render render;
        struct expansion expansion;
        struct digest digest;
    };
};
