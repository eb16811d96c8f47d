/* A stamp tells whether a file is still the one that was catalogued, given that its size is. */
#pragma once

#include "kernels/mix.h"

#include <sys/stat.h>

/* Unsigned, because a file may claim any year, and all that matters is whether it changes. */
static inline uint64_t stamp_of_time(struct timespec time)
{
    return (uint64_t)time.tv_sec * UINT64_C(1000000000) + (uint64_t)time.tv_nsec;
}

/*
 * With the inode, no renaming can put another file in the place of one that a user was allowed. It
 * is left out where there are no such users, because some file systems number inodes anew.
 */
static inline uint64_t stamp_of(const struct stat *status, bool has_inode)
{
    uint64_t time = stamp_of_time(status->st_mtim);
    return has_inode ? mix_in(mix_in(mix_in(0, time), status->st_dev), status->st_ino) : time;
}
