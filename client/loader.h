#pragma once

#include "client/api.h"
#include "client/connection.h"

/* Starts a feed for `device`, whose name it fills in. A glance stops after one batch. */
MUST_CHECK gf_loader *loader_start(const struct endpoint *endpoint, Gpufeed__Feed *request,
                                   int device, void *stream, struct error *error);
