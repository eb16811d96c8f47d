/* The filters that only HDF5 has. */
#pragma once

#include "daemon/codecs/filters.h"

filter_undo filter_fletcher32; /* verifies the last four bytes, and drops them */
filter_undo filter_lzf;        /* one bare block, as h5py writes it */
filter_undo filter_lz4_blocks; /* as HDF5's LZ4 plugin frames them */
