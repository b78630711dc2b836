/* The ranking of `whylock top`: which columns fit, and what is in them. */
#pragma once

#include "render/text/page.h"
#include "render/top/trends.h"

typedef enum {
    SORT_WAITING,
    SORT_WAITS,
    SORT_TOTAL,
    SORT_MAX,
    SORT_COUNT,
} TopSort;

typedef struct {
    const Trends *trends;
    TrendList list;
    TopSort sort;
    gboolean unicode; /* the terminal can draw blocks */
} TopTable;

/* The list's Trends in order. The caller frees the array. */
GPtrArray *toptable_sorted(const TopTable *table);

/* Writes the headings and `count` rows from `first` on, a line each, in plain text. */
void toptable_render(const TopTable *table, const GPtrArray *rows, guint first, guint count,
                     Page *page);

/* One character for each of up to `columns` intervals, the latest last, scaled to the highest. */
char *toptable_sparkline(const TopTable *table, const Trend *trend, guint columns);
