/* A few perf events on every thread of a target, present and future, with a ring for each CPU.
 *
 * That takes a descriptor for each event, thread and CPU. Where there are too few, even with the
 * soft limit raised, the events are opened on whole CPUs, which needs privileges, and other
 * processes' records are dropped here. */
#pragma once

#include "os/perf_ring.h"
#include "target/target.h"

typedef struct {
    /* From perfring_attr. The events of a set must sample the same fields. One that is `disabled`
     * waits for perfset_enable; any other runs as soon as it is open. */
    struct perf_event_attr attr;
    const char *filter; /* for a tracepoint, or NULL */
} PerfEvent;

typedef struct PerfSet PerfSet;

/* Borrows the target. `what` completes "cannot open ...". `ring_bytes` is for each CPU. */
PerfSet *perfset_open(Target *target, const PerfEvent *events, guint count, gsize ring_bytes,
                      const char *what, GError **error);
void perfset_free(PerfSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PerfSet, perfset_free)

/* For each thread the events change in the order given. It costs a syscall per descriptor. */
void perfset_enable(PerfSet *set, gboolean enabled);

/* Sleeps until a ring is a quarter full, the target exits, a signal comes or the time is up. */
void perfset_wait(PerfSet *set, int timeout_ms);

/* One CPU after another, so records are in time order only within each. */
void perfset_drain(PerfSet *set, const PerfHandlers *handlers, gpointer data);

gint64 perfset_lost(const PerfSet *set);
gboolean perfset_on_whole_cpus(const PerfSet *set);
