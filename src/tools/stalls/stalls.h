/* Counts the events behind the columns of `stalls`, on CPUs or on a target's threads. */
#pragma once

#include "target/target.h"
#include "tools/stalls/events.h"

typedef struct Stalls Stalls;

/* What perf_event gives for a counter, or the sum of several. */
typedef struct {
    guint64 count, enabled_ns, running_ns;
} StallReading;

typedef struct {
    gint64 cycles[STALL_COLUMNS]; /* UNKNOWN without an event, or if it never got a counter */
    gint64 sum_cycles;            /* of the known columns but ALL; UNKNOWN if there are none */
    gboolean scaled;              /* some event had to share its counter */
} StallRow;

/* Counts the target, with the threads and processes that it starts from now on; with a NULL target,
 * the `cpus` (int). An event that the kernel does not offer is taken out of `events`. It fails if
 * none is left. */
Stalls *stalls_open(StallEvents *events, Target *target, const GArray *cpus, GError **error);
void stalls_free(Stalls *stalls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stalls, stalls_free)

/* Without privileges, cycles in the kernel are left out. */
gboolean stalls_user_only(const Stalls *stalls);

/* What was counted since the last call, or since opening. */
StallRow stalls_next(Stalls *stalls);

/* The row between two readings of each column, scaled up for the time without a counter. */
StallRow stalls_row(const StallEvents *events, const StallReading *before,
                    const StallReading *after);
