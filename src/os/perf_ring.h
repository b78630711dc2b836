/* perf_event_open, and the ring that one CPU's events write to. To follow a whole target, use
 * event_set.h, which builds on this. */
#pragma once

#include "model/snapshot.h"

#include <linux/perf_event.h>

/* An event that samples pid, tid, time (CLOCK_MONOTONIC), id and CPU at each occurrence, in user
 * space only. The caller may add PERF_SAMPLE_IP, _ADDR, _CALLCHAIN and _RAW. */
struct perf_event_attr perf_ring_attr(guint32 type, guint64 config);

/* Adds the user registers, and that much of the stack: a multiple of 8, under 64 KiB. */
void perf_ring_want_stack(struct perf_event_attr *attr, guint32 stack_bytes);

/* A descriptor, or -1 with errno kept. A tid of -1 means every task on the CPU, and a CPU of -1
 * every CPU. `what` completes "cannot open ...". ERROR_GONE means that the thread has exited. */
int perf_ring_open_event(const struct perf_event_attr *attr, int tid, int cpu, const char *what,
                         GError **error);

/* The online CPUs (int). The caller frees the array. */
GArray *perf_ring_cpus(void);

/* Pointers lead into the ring, and last until the handler returns. */
typedef struct {
    int pid, tid, cpu; /* as whylock's PID namespace numbers them */
    gint64 time_ns;
    guint64 id;  /* the kernel's, of the event that was opened: inherited copies share it */
    guint event; /* in an EventSet, the index of the event */
    guint64 ip, address;
    const guint8 *raw;
    guint32 raw_bytes;
    gboolean has_snapshot;
    Snapshot snapshot;
} PerfSample;

/* Fills in what a sample of that type has, from the words after its header. */
void perf_ring_decode_sample(const guint64 *word, guint64 type, PerfSample *sample);

typedef enum {
    PERF_TASK_STARTED, /* needs attr.task */
    PERF_TASK_EXITED,  /* needs attr.task */
    PERF_TASK_NAMED,   /* needs attr.comm */
} PerfTaskChange;

typedef struct {
    PerfTaskChange change;
    int pid, tid, parent_pid;
    gint64 time_ns;
    const char *name; /* raw bytes */
} PerfTask;

/* Any of the functions may be NULL. */
typedef struct {
    void (*sample)(const PerfSample *sample, gpointer data);
    void (*task)(const PerfTask *task, gpointer data);
    /* The ring was full, so records between these times may be missing. It is called by the drain
     * that makes room; the kernel's own count comes only with the next record, whenever that is. */
    void (*gap)(gint64 from_ns, gint64 to_ns, gpointer data);
} PerfHandlers;

typedef struct PerfRing PerfRing;

/* A PerfRing for each of the CPUs (int), for events with the sample layout of `attr`. All have one
 * size: `bytes` rounded down to a power of two that holds a record, and further if that much memory
 * may not be locked. The caller frees the array. */
GPtrArray *perf_ring_map_all(const struct perf_event_attr *attr, const GArray *cpus, gsize bytes,
                             GError **error);

/* One CPU's share of `all_bytes`, up to `most_bytes`. */
gsize perf_ring_share(gsize all_bytes, gsize most_bytes);

/* Sends an event's records to the ring. The descriptor stays the caller's. */
gboolean perf_ring_attach(PerfRing *ring, int event_fd, GError **error);

/* Readable once a quarter of the ring has filled. */
int perf_ring_fd(const PerfRing *ring);

/* Hands over the records that are ready, oldest first. */
void perf_ring_drain(PerfRing *ring, const PerfHandlers *handlers, gpointer data);

/* Records lost so far. A gap that the kernel has not yet counted counts as one. */
gint64 perf_ring_lost(const PerfRing *ring);
