/* Who a client is, as the kernel vouched when it connected. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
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

static inline bool group_list_has(struct group_list groups, gid_t group)
{
    for (size_t index = 0; index < groups.count; index++) {
        if (groups.ids[index] == group) {
            return true;
        }
    }
    return false;
}

static inline bool identity_is_in(const struct identity *identity, gid_t group)
{
    return group_list_has(identity->groups, group);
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

static inline bool group_list_covers(struct group_list whole, struct group_list part)
{
    for (size_t index = 0; index < part.count; index++) {
        if (!group_list_has(whole, part.ids[index])) {
            return false;
        }
    }
    return true;
}

/* In any order. */
static inline bool group_lists_equal(struct group_list one, struct group_list other)
{
    return group_list_covers(one, other) && group_list_covers(other, one);
}
