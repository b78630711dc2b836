#include "symbols/ranges.h"

/* How many ranges may lie inside another, between its start and an address, without hiding it. */
#define MAX_NESTED 8

static int compare_starts(gconstpointer left, gconstpointer right)
{
    const Range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void ranges_sort(GArray *ranges)
{
    g_array_sort(ranges, compare_starts);
}

gpointer ranges_find(GArray *ranges, guint64 address)
{
    gsize stride = g_array_get_element_size(ranges);
    guint low = 0, high = ranges->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (((Range *)(ranges->data + middle * stride))->start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (guint back = 1; back <= MIN(low, MAX_NESTED); back++) {
        Range *range = (Range *)(ranges->data + (low - back) * stride);
        if (ranges_holds(range, address))
            return range;
    }
    return NULL;
}
