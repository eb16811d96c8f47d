/* The process that runs libhdf5 on one file; see ../report.h. */
#pragma once

#define HDF5_SCANNER_ARGUMENT "--scan-hdf5"

/* Its only descriptors. */
enum {
    SCANNER_FILE = 0,
    SCANNER_PIPE = 1,
};

/* A program that scans HDF5 files must call this first if that is its argument. */
_Noreturn void hdf5_scanner_main(void);
