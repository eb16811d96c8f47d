/* Goes through the groups depth first, and through each group's links in the order of strcmp. */
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <stdio.h>
#include <string.h>

struct group {
    const struct group *parent;
    const char *path; /* "" for the root */
    haddr_t address;
    uint32_t depth;
};

static herr_t visit(hid_t handle, const char *name, const H5L_info_t *link, void *context);

static void walk(hid_t handle, struct group *group)
{
    for (const struct group *above = group->parent; above; above = above->parent) {
        if (above->address == group->address) {
            return;
        }
    }
    if (group->depth > HDF5_DEPTH_MAX) {
        scanner_quit(ERROR_DATA, "its groups are nested more than %d deep", HDF5_DEPTH_MAX);
    }
    checked(H5Literate(handle, H5_INDEX_NAME, H5_ITER_INC, NULL, visit, group));
}

static H5O_info_t identify(hid_t object)
{
    H5O_info_t information;
    checked(H5Oget_info2(object, &information, H5O_INFO_BASIC));
    return information;
}

static void follow(hid_t handle, const char *name, H5L_type_t kind, struct group *entry)
{
    /* The daemon checked its client's access to this file alone. */
    if (kind != H5L_TYPE_HARD && kind != H5L_TYPE_SOFT) {
        scanner_send_problem(entry->path, "is a link to another file; open that file");
        return;
    }
    if (kind == H5L_TYPE_SOFT && H5Oexists_by_name(handle, name, H5P_DEFAULT) <= 0) {
        scanner_send_problem(entry->path, "is a link to nothing in this file");
        return;
    }
    const hid_t object = H5Oopen(handle, name, H5P_DEFAULT);
    if (object < 0) {
        scanner_send_problem(entry->path, UNREADABLE, scanner_cause());
        return;
    }
    const H5O_info_t information = identify(object);
    if (information.type == H5O_TYPE_DATASET) {
        scanner_report_dataset(object, entry->path);
    } else {
        scanner_send_number(RECORD_NOTHING);
    }
    if (information.type == H5O_TYPE_GROUP) {
        entry->address = information.addr;
        walk(object, entry);
    }
    H5Oclose(object);
}

static herr_t visit(hid_t handle, const char *name, const H5L_info_t *link, void *context)
{
    const struct group *group = context;
    /* MATLAB keeps the contents of its cells and objects there, as thousands of datasets. */
    if (!group->parent && (!strcmp(name, "#refs#") || !strcmp(name, "#subsystem#"))) {
        scanner_send_number(RECORD_NOTHING);
        return 0;
    }
    char path[FIELD_NAME_MAX + 1];
    if (snprintf(path, sizeof path, "%s%s%s", group->path, group->parent ? "/" : "", name) >
        FIELD_NAME_MAX) {
        scanner_quit(ERROR_DATA, "the name '%.40s...' is longer than %d bytes", path,
                     FIELD_NAME_MAX);
    }
    const char *outer_subject = scanner_subject;
    scanner_subject = path;
    follow(handle, name, link->type,
           &(struct group){.parent = group, .path = path, .depth = group->depth + 1});
    scanner_subject = outer_subject;
    return 0;
}

void scanner_walk(hid_t file)
{
    walk(file, &(struct group){.path = "", .address = identify(file).addr});
}
