/* What the headers of NIfTI-1, NIfTI-2 and their ancestor Analyze 7.5 say about the voxels. */
#pragma once

#include "daemon/formats/source.h"

enum {
    NIFTI_AXES_MAX = 7
};

/* The numbers are as the file has them, and may be nonsense. */
struct nifti_header {
    uint32_t bytes; /* of the header itself */
    bool is_analyze;
    bool is_big_endian;
    bool expects_pair; /* the voxels are in a file of their own */
    bool has_extensions;

    int datatype;
    int64_t rank;
    int64_t sizes[NIFTI_AXES_MAX];
    double offset;

    /* 1 and 0 if the file asks for no scaling. */
    double slope;
    double intercept;
};

/* False if the head is not that of such a file. It may be cut off all the same. */
bool nifti_header_parse(const struct source *source, struct nifti_header *header);
