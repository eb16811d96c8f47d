/*
 * The kinds of value that the configuration has. What one allocates is the caller's to free, even
 * on failure.
 */
#pragma once

#include "daemon/server/config.h"
#include "daemon/server/document.h"

enum {
    SETTING_GROUPS_MAX = 64,
    SETTING_GPUS_MAX = 64,
};

/* If nothing is written, these leave the default as it is. */
MUST_CHECK bool setting_amount(const struct value *value, struct amount *amount,
                               struct error *error);
MUST_CHECK bool setting_count(const struct value *value, uint64_t most, uint64_t *count,
                              struct error *error);
MUST_CHECK bool setting_address(const struct value *value, struct sockaddr_storage *address,
                                struct error *error);

MUST_CHECK bool setting_groups(const struct value *value, struct group_list *groups,
                               struct error *error);
MUST_CHECK bool setting_gpus(const struct value *value, struct gpu_list *gpus, struct error *error);

/* An absolute path, as it is written. */
MUST_CHECK bool setting_path(const struct value *value, char **path, struct error *error);

/* The canonical path. If there is none, a tidied one, and `warning` says why. */
MUST_CHECK bool setting_real_path(const struct value *value, char **path, struct error *warning,
                                  struct error *error);
