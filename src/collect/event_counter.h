/* Turns single futex events, in time order, into a capture's tallies, blame and samples, and
 * counts what is unsound about them. */
#pragma once

#include "model/capture.h"

typedef enum {
    FUTEX_EVENT_WAIT,    /* the thread enters a wait */
    FUTEX_EVENT_WAKE,    /* it enters a wake, for up to call.value waiters */
    FUTEX_EVENT_RESTART, /* it enters restart_syscall, which goes on with an interrupted wait, if
                            any */
    FUTEX_EVENT_OTHER,   /* it enters a futex call that is neither, or whose word is unknown */
    FUTEX_EVENT_RETURN,  /* it leaves one of those */
    FUTEX_EVENT_EXIT,    /* it is gone; a wait that it was in has no known length */
    FUTEX_EVENT_LOSS,    /* any thread's events may be missing, from now for duration_ns */
} FutexEventType;

typedef struct {
    FutexEventType type;
    int tid;
    gint64 time_ns;

    Resource key;
    FutexCall call;
    StackId stack;

    int error; /* FUTEX_EVENT_RETURN: errno, or 0 */
    gboolean
        measured; /* FUTEX_EVENT_RETURN: the source timed the call, and duration_ns holds that */
    gint64 duration_ns;
} FutexEvent;

/* Sets type, key.id and call from the arguments of a syscall. FALSE if it is no futex call, nor
 * restart_syscall. futex_waitv and futex_requeue give FUTEX_EVENT_OTHER, unless `first`, which may
 * be NULL, is the first entry of their list. */
gboolean event_of_syscall(FutexEvent *event, long number, const guint64 args[6],
                          const struct futex_entry *first);

typedef struct EventCounter EventCounter;
typedef void (*EventSampleFunc)(Resource key, const Sample *sample, gpointer data);

/* Borrows the capture. In a `live` trace, a thread may first be heard of as it leaves a call.
 * Every wait and hold is a sample, which goes to the function or, if that is NULL, straight to the
 * capture. */
EventCounter *event_counter_new(Capture *capture, gboolean live, EventSampleFunc sample,
                                gpointer data);
void event_counter_free(EventCounter *counter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EventCounter, event_counter_free)

/* An event from before Capture.start_ns is not counted, but a wait that it leaves open counts
 * from the start. The caller counts Quality.lost_events. */
void event_counter_add(EventCounter *counter, const FutexEvent *event);

/* Brings the counts up to end_ns, and sets Capture.end_ns and open_waits. More may follow.
 * `sleepers` is NULL, or the OpenWait that /proc showed just before end_ns: they give back the
 * waits that a loss had hidden. */
void event_counter_sync(EventCounter *counter, gint64 end_ns, const GArray *sleepers);
