/* Keeps the small pieces of memory that were last read. A read holds the target's address space and
 * takes its cache lines, and the samples of one batch ask for much the same pieces. */
#pragma once

#include <glib.h>

#define RECENT_MEMORY_PIECE_BYTES 256 /* never across a page */

typedef struct RecentMemory RecentMemory;
typedef gboolean (*MemoryFetch)(gpointer source, int pid, guint64 address, void *into, gsize bytes);

/* Free it with g_free. */
RecentMemory *recent_memory_new(MemoryFetch fetch, gpointer source);

/* All or nothing. It fetches each piece that it has not fetched at since_ns or later. */
gboolean recent_memory_read(RecentMemory *memory, gint64 since_ns, int pid, guint64 address,
                            void *into, gsize bytes);
