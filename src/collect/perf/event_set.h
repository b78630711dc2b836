/* A few perf events on every thread of a target, present and future, with a ring for each CPU.
 *
 * That takes a descriptor for each event, thread and CPU. Where there are too few, even with the
 * soft limit raised, the events are opened on whole CPUs, which needs privileges, and other
 * processes' records are dropped here. */
#pragma once

#include "os/perf_ring.h"
#include "target/target.h"

typedef struct {
    /* From perf_ring_attr. The events of a set must sample the same fields. One that is `disabled`
     * waits for event_set_enable; any other runs as soon as it is open. */
    struct perf_event_attr attr;
    const char *filter;          /* for a tracepoint, or NULL */
    gboolean prefers_whole_cpus; /* where that is allowed; the set's first event decides */
} PerfEvent;

typedef struct EventSet EventSet;

/* Borrows the target. `what` completes "cannot open ...". `ring_bytes` is for each CPU. */
EventSet *event_set_open(Target *target, const PerfEvent *events, guint count, gsize ring_bytes,
                         const char *what, GError **error);
void event_set_free(EventSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EventSet, event_set_free)

/* For each thread the events change in the order given. It costs a syscall per descriptor. */
void event_set_enable(EventSet *set, gboolean enabled);

/* Sleeps until a ring is a quarter full, the target exits, a signal comes or the time is up. */
void event_set_wait(EventSet *set, int timeout_ms);

/* One CPU after another, so records are in time order only within each. */
void event_set_drain(EventSet *set, const PerfHandlers *handlers, gpointer data);

gint64 event_set_lost(const EventSet *set);
gboolean event_set_on_whole_cpus(const EventSet *set);
