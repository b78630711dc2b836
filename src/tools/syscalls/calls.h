/* A target's syscalls over a window, summed by number: traced with BPF, or else sampled in /proc.
 * Times are from entry to return, sleep included, and cover only the part inside the window. */
#pragma once

#include "model/quality.h"
#include "tools/window.h"

#define CALL_INVALID (-1) /* stands for all the numbers that no syscall has */

typedef struct {
    int number, tid;
    const char *thread; /* interned */
    gint64 start_ns;    /* from the start of the trace */
    gint64 duration_ns, result;
    gboolean began_earlier;
} Call;

typedef struct {
    int number;
    gint64 total_ns;
    gint64 calls, errors; /* UNKNOWN when sampled */
    Call slowest;         /* only when traced */
} CallRow;

/* The threads that were still asleep in one syscall at the end. Their calls are in no CallRow. */
typedef struct {
    int number;
    gint64 threads, longest_ns;
} OpenCalls;

typedef struct {
    gboolean sampled;
    GArray *rows; /* CallRow, by time */
    GArray *open; /* OpenCalls, by threads */
    gint64 total_ns;
    gint64 unlisted; /* calls that were counted but did not reach the CallFunc */
    Quality quality;
} CallTable;

void calls_table_free(CallTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallTable, calls_table_free)

/* Takes each call once it has returned. Returning FALSE ends the window. */
typedef gboolean (*CallFunc)(const Call *call, gpointer data);

typedef struct Calls Calls;

/* Starts before the window opens. Without BPF it samples and notes why, unless `each` is given. */
Calls *calls_start(Window *window, CallFunc each, gpointer data, GError **error);
void calls_free(Calls *calls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Calls, calls_free)

/* FALSE if the CallFunc has had enough. */
gboolean calls_poll(Calls *calls);

/* How long to sleep between polls. Each wake-up may preempt the target. Accepts NULL. */
gint64 calls_poll_gap_ns(const Calls *calls);

CallTable *calls_stop(Calls *calls, GError **error);

/* All of that, for a window that reads nothing else. */
CallTable *calls_measure(Window *window, CallFunc each, gpointer data, GError **error);
