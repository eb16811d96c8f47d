/* Who a client is, as the kernel vouched when it connected. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

struct group_list {
    gid_t *ids;
    size_t count;
};

struct identity {
    uid_t user;
    pid_t process;
    struct group_list groups; /* the primary one too */
};

static inline bool identity_is_in(const struct identity *identity, gid_t group)
{
    for (size_t index = 0; index < identity->groups.count; index++) {
        if (identity->groups.ids[index] == group) {
            return true;
        }
    }
    return false;
}

static inline bool identity_is_in_any(const struct identity *identity, struct group_list groups)
{
    for (size_t index = 0; index < groups.count; index++) {
        if (identity_is_in(identity, groups.ids[index])) {
            return true;
        }
    }
    return false;
}

static inline bool group_lists_equal(struct group_list one, struct group_list other)
{
    return one.count == other.count &&
           (!one.count || !memcmp(one.ids, other.ids, one.count * sizeof *one.ids));
}
