#include "target/recent_memory.h"

#include "base/clock.h"
#include "model/resource.h"

#include <string.h>

/* A prime, since many threads have their data at one offset in their stacks. */
#define PIECES 1021

typedef struct {
    Resource start;
    gint64 read_ns;
    gboolean readable;
    guint8 bytes[RECENT_MEMORY_PIECE_BYTES];
} Piece;

struct RecentMemory {
    MemoryFetch fetch;
    gpointer source;
    Piece pieces[PIECES];
};

RecentMemory *recent_memory_new(MemoryFetch fetch, gpointer source)
{
    RecentMemory *memory = g_new0(RecentMemory, 1);
    memory->fetch = fetch;
    memory->source = source;
    return memory;
}

gboolean recent_memory_read(RecentMemory *memory, gint64 since_ns, int pid, guint64 address,
                            void *into, gsize bytes)
{
    for (gsize done = 0; done < bytes;) {
        gsize offset = (address + done) % RECENT_MEMORY_PIECE_BYTES;
        Resource start = {.pid = pid, .id = address + done - offset};
        Piece *piece = &memory->pieces[resource_hash(&start) % PIECES];
        if (piece->read_ns < since_ns || !resource_equal(&piece->start, &start)) {
            piece->start = start;
            piece->read_ns = clock_now_ns();
            piece->readable =
                memory->fetch(memory->source, pid, start.id, piece->bytes, sizeof piece->bytes);
        }
        if (!piece->readable)
            return FALSE;
        gsize part = MIN(bytes - done, sizeof piece->bytes - offset);
        memcpy((guint8 *)into + done, piece->bytes + offset, part);
        done += part;
    }
    return TRUE;
}
