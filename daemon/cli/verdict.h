/* In plain words: is a trainer waiting for data, why, and what would help? */
#pragma once

#include "daemon/cli/activity.h"
#include "daemon/cli/page.h"

void verdict_write(struct page *page, const struct activity *activity);
