/* One lock's section of the text report: its verdict, holders, waiters and backtraces. */
#pragma once

#include "render/text/page.h"

typedef struct {
    const Lock *lock;
    char label[16];           /* "#1" for a lock, "G1" for a group, "I1" for an idle wait */
    const char *same_verdict; /* the label of an earlier row that has it, or NULL */
    gboolean idle;            /* its holders are wakers */
    gboolean brief;           /* too small to deserve more than a line on each side */
} TextRow;

void textlock_render(Page *page, const Report *report, const TextRow *row);
