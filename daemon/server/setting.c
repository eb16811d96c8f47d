#include "daemon/server/setting.h"

#include "base/memory.h"

#include <arpa/inet.h>
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uv.h>

#define DIGITS "0123456789"

bool setting_amount(const struct value *value, struct amount *amount, struct error *error)
{
    const char *text = NULL;
    return !value->node || (value_text(value, &text, error) &&
                            (amount_parse(text, amount, error) || value_blame(value, error)));
}

bool setting_count(const struct value *value, uint64_t most, uint64_t *count, struct error *error)
{
    return !value->node || value_number(value, 1, most, count, error);
}

/* No name is looked up: which interface is served should not depend on a name server. */
static bool parse_address(const char *text, struct sockaddr_storage *address)
{
    const char *colon = strrchr(text, ':');
    char host[INET6_ADDRSTRLEN + sizeof "[]"];
    if (!colon || colon - text >= (ptrdiff_t)sizeof host) {
        return false;
    }
    int length = snprintf(host, sizeof host, "%.*s", (int)(colon - text), text);
    const char *digits = colon + 1;
    unsigned long port = digits[strspn(digits, DIGITS)] ? 0 : strtoul(digits, NULL, 10);
    if (port < 1 || port > UINT16_MAX) {
        return false;
    }
    if (host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        return uv_ip6_addr(host + 1, (int)port, (struct sockaddr_in6 *)address) == 0;
    }
    const char *numeric = strcasecmp(host, "localhost") ? host : "127.0.0.1";
    return uv_ip4_addr(numeric, (int)port, (struct sockaddr_in *)address) == 0;
}

bool setting_address(const struct value *value, struct sockaddr_storage *address,
                     struct error *error)
{
    if (!value->node || value_is_false(value)) {
        return true;
    }
    const char *text = NULL;
    return value_text(value, &text, error) &&
           (parse_address(text, address) ||
            fail_at(value, error,
                    "'%.64s' is not an address and a port; write it like 127.0.0.1:9464, "
                    "localhost:9464 or \"[::1]:9464\"",
                    text));
}

/* Returns an errno value. The buffer must hold all the members, who may be a whole university. */
static int look_up_group(const char *name, gid_t *id)
{
    int status = ERANGE;
    for (size_t size = 16 * KIB; status == ERANGE && size <= 64 * MIB; size *= 4) {
        char *buffer = malloc(size);
        struct group group;
        struct group *found = NULL;
        status = buffer ? getgrnam_r(name, &group, buffer, size, &found) : ENOMEM;
        free(buffer);
        if (found) {
            *id = group.gr_gid;
            return 0;
        }
    }
    return status ? status : ENOENT;
}

/* A number needs no name, since a container's groups often have none. */
static bool read_group(const struct value *value, gid_t *id, struct error *error)
{
    const char *name = NULL;
    if (!value_text(value, &name, error)) {
        return false;
    }
    if (!name[strspn(name, DIGITS)]) {
        uint64_t number = 0;
        bool is_number = value_number(value, 0, (gid_t)-2, &number, error);
        *id = (gid_t)number;
        return is_number;
    }
    int status = look_up_group(name, id);
    if (status == ENOENT) {
        return fail_at(value, error, "there is no group '%.64s'; %s", name,
                       strchr(name, ',') ? "write a list like [vision, speech]"
                                         : "make it, or give its number");
    }
    if (status) {
        error_set_system(error, status, "cannot look up the group '%.64s'", name);
        return value_blame(value, error);
    }
    return true;
}

bool setting_groups(const struct value *value, struct group_list *groups, struct error *error)
{
    size_t count = 0;
    if (!value_count(value, SETTING_GROUPS_MAX, &count, error)) {
        return false;
    }
    groups->ids = allocate(count, sizeof *groups->ids, error);
    if (!groups->ids) {
        return false;
    }
    for (; groups->count < count; groups->count++) {
        struct value item = value_item(value, groups->count);
        if (!read_group(&item, &groups->ids[groups->count], error)) {
            return false;
        }
    }
    return true;
}

bool setting_gpus(const struct value *value, struct gpu_list *gpus, struct error *error)
{
    size_t count = 0;
    if (!value_count(value, SETTING_GPUS_MAX, &count, error)) {
        return false;
    }
    gpus->ordinals = allocate(count, sizeof *gpus->ordinals, error);
    if (!gpus->ordinals) {
        return false;
    }
    for (; gpus->count < count; gpus->count++) {
        struct value item = value_item(value, gpus->count);
        uint64_t ordinal = 0;
        if (!value_number(&item, 0, SETTING_GPUS_MAX - 1, &ordinal, error)) {
            error_append(error, "; list GPUs like [0, 1]");
            return false;
        }
        if (!value_is_list(value)) {
            return fail_at(value, error,
                           "%d could be a count or one GPU's number; list GPUs like [0, 1]",
                           (int)ordinal);
        }
        if (gpu_list_has(gpus, (int)ordinal)) {
            return fail_at(&item, error, "GPU %d is in the list twice", (int)ordinal);
        }
        gpus->ordinals[gpus->count] = (int)ordinal;
    }
    return true;
}

bool setting_path(const struct value *value, char **path, struct error *error)
{
    const char *text = NULL;
    if (!value_text(value, &text, error)) {
        return false;
    }
    if (*text != '/') {
        return fail_at(value, error, "'%.256s' is not an absolute path; %s", text,
                       strchr("~$", *text) ? "~ and variables are not expanded, so write it in full"
                                           : "begin it with /");
    }
    if (strlen(text) >= PATH_MAX) {
        return fail_at(value, error, "a path has at most %d bytes", PATH_MAX - 1);
    }
    *path = duplicate(text, error);
    return *path != NULL;
}

/* Takes out doubled and final slashes, "." and "..", in place. */
static void tidy(char *path)
{
    char *end = path;
    const char *name = path + strspn(path, "/");
    while (*name) {
        size_t length = strcspn(name, "/");
        if (length == 2 && !strncmp(name, "..", 2)) {
            char *slash = memrchr(path, '/', (size_t)(end - path));
            end = slash ? slash : path;
        } else if (length != 1 || *name != '.') {
            *end++ = '/';
            memmove(end, name, length);
            end += length;
        }
        name += length + strspn(name + length, "/");
    }
    path[MAX(end - path, 1)] = '\0';
}

bool setting_real_path(const struct value *value, char **path, struct error *warning,
                       struct error *error)
{
    if (!setting_path(value, path, error)) {
        return false;
    }
    char real[PATH_MAX];
    if (!realpath(*path, real)) {
        error_set_system(warning, errno, "%.512s", *path);
        if (strstr(*path, ", /") || strstr(*path, ",/")) {
            error_append(warning, "; a list is written like [/data, /scratch]");
        } else if (strpbrk(*path, "*?{")) {
            error_append(warning, "; patterns are not expanded, so give a file or a folder");
        }
        value_blame(value, warning);
        tidy(*path);
        return true;
    }
    free(*path);
    *path = duplicate(real, error);
    return *path != NULL;
}
