/*
 * A publisher keeps the descriptors of its data, and offers them to the next daemon if this one
 * dies. It may be asleep by then, so a thread does that: the only one that the library starts. The
 * descriptors go as soon as the daemon frees the data, or when no daemon has come in time.
 */
#pragma once

#include "client/connection.h"

/* It is a precaution, so a failure is none of the publisher's. */
void custody_take(const struct endpoint *endpoint, const Gpufeed__Dataset *dataset);
