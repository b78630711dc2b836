/* A source of watchpoint hits in one process: perf's breakpoints, or gdbserver's. It works in short
 * rounds, and a watchpoint that has fired is off until the next. */
#pragma once

#include "arch/watchpoint.h"
#include "model/snapshot.h"

typedef struct {
    guint64 address; /* 0 in a free place */
    gboolean spins;  /* then only writes are hits */
} Watchpoint;

typedef struct {
    int tid, place;
    guint64 address, flags;
    /* The rounds at whose start the thread had this access as its next. For a release, those are
     * the moments at which it held the lock. */
    gint64 looks;
    Snapshot snapshot;
    gsize red_zone_bytes; /* that can be read before snapshot.stack */
} Hit;

typedef void (*HitFunc)(const Hit *hit, gpointer data);

typedef struct Feed {
    int places;
    Watchpoint wanted[WATCHPOINT_REGISTERS];
    /* Of the last round. It is counted rather than timed, so that a slow gdb costs no hits, and it
     * is 0 for a watchpoint that had to wait for room. */
    gint64 watched_ns[WATCHPOINT_REGISTERS];

    /* ERROR_GONE stands for an early end that is no failure. */
    gboolean (*run_round)(struct Feed *feed, HitFunc on_hit, gpointer data, GError **error);
    /* Leaves the target as it was, and frees the feed. */
    gboolean (*end)(struct Feed *feed, GError **error);
} Feed;
