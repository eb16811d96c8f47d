/* What the kernel would let another user do with a file, going by its mode and its POSIX ACL. */
#pragma once

#include "daemon/core/identity.h"

/* `wanted` is R_OK, X_OK or both. The descriptor may be O_PATH. Any doubt is a refusal. */
bool permission_grants(const struct identity *identity, int descriptor, unsigned wanted);

struct descriptor_path {
    char text[32];
};

/* For calls that take no O_PATH descriptor. */
struct descriptor_path descriptor_path(int descriptor);
