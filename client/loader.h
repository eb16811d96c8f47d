#pragma once

#include "client/recycler.h"

/* Starts a feed for `device`, whose name it fills in. A glance stops after one batch. */
MUST_CHECK gf_loader *loader_start(const struct endpoint *endpoint, Gpufeed__Feed *request,
                                   int device, struct fencing fencing, struct error *error);
