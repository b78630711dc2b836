/* The deadlocks and long holds of the text report. */
#pragma once

#include "render/text/page.h"

/* Deadlocks first. Each begins with an empty line. */
void hangs_render(Page *page, const Report *report);

/* What a core file has in the place of a ranking: how many threads wait for each lock. */
void hangs_render_waiters(Page *page, const Report *report);
