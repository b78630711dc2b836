/* Sorted arrays of structs that begin with a Range, searched by address. */
#pragma once

#include <glib.h>

typedef struct {
    guint64 start, end;
} Range;

static inline gboolean ranges_holds(const Range *range, guint64 address)
{
    return address >= range->start && address < range->end;
}

/* Stable. */
void ranges_sort(GArray *ranges);

/* The element that holds the address, or NULL. Of nested ones, it gives the innermost. */
gpointer ranges_find(GArray *ranges, guint64 address);
