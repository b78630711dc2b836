/* One lock's section of the text report: its verdict, holders, waiters and backtraces. */
#pragma once

#include "render/ranking.h"
#include "render/text/page.h"

/* Leaves out the sentences in `said`, which may be NULL. */
void textlock_render(Page *page, const Report *report, const RankingRow *row, GPtrArray *said);
