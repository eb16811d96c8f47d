/* One frame of `gpufeed top`. */
#pragma once

#include "daemon/cli/activity.h"
#include "daemon/cli/page.h"

/* Each table has at most `rows` rows, the last of which may say how many are left out. */
void dashboard_write(struct page *page, const struct activity *activity, size_t rows);
