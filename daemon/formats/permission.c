#include "daemon/formats/permission.h"

#include <endian.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum {
    ENTRIES_MAX = 512
};

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[ENTRIES_MAX];
};

struct descriptor_path descriptor_path(int descriptor)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

static bool covers(unsigned granted, unsigned wanted)
{
    return (granted & wanted) == wanted;
}

/* The mode's bits for the group are the ACL's mask, and named users come before all groups. */
static bool acl_grants(const struct identity *identity, const struct stat *status,
                       const struct acl *acl, size_t count, unsigned wanted)
{
    bool is_member = false;
    for (size_t index = 0; index < count; index++) {
        unsigned tag = le16toh(acl->entries[index].e_tag);
        uid_t id = tag == ACL_GROUP_OBJ ? status->st_gid : le32toh(acl->entries[index].e_id);
        bool grants = covers(le16toh(acl->entries[index].e_perm) & status->st_mode >> 3, wanted);
        if (tag == ACL_USER && id == identity->user) {
            return grants;
        }
        if ((tag == ACL_GROUP_OBJ || tag == ACL_GROUP) && identity_is_in(identity, id)) {
            if (grants) {
                return true;
            }
            is_member = true;
        }
    }
    return !is_member && covers(status->st_mode, wanted);
}

bool permission_grants(const struct identity *identity, int descriptor, unsigned wanted)
{
    struct stat status;
    if (fstat(descriptor, &status) < 0) {
        return false;
    }
    if (status.st_uid == identity->user) {
        return covers(status.st_mode >> 6, wanted);
    }
    struct acl acl;
    ssize_t size =
        getxattr(descriptor_path(descriptor).text, "system.posix_acl_access", &acl, sizeof acl);
    if (size >= (ssize_t)sizeof acl.header) {
        size_t count = ((size_t)size - sizeof acl.header) / sizeof acl.entries[0];
        return acl_grants(identity, &status, &acl, count, wanted);
    }
    unsigned shift = identity_is_in(identity, status.st_gid) ? 3 : 0;
    return size < 0 && (errno == ENODATA || errno == ENOTSUP) &&
           covers(status.st_mode >> shift, wanted);
}
