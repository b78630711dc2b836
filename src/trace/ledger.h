/* Turns single futex events, in time order, into a recording's tallies, blame and samples, and
 * counts what is unsound about them. */
#pragma once

#include "model/recording.h"

typedef enum {
    LEDGER_WAIT,    /* the thread enters a wait */
    LEDGER_WAKE,    /* it enters a wake, for up to call.value waiters */
    LEDGER_RESTART, /* it enters restart_syscall, which goes on with an interrupted wait, if any */
    LEDGER_OTHER,   /* it enters a futex call that is neither, or whose word is unknown */
    LEDGER_RETURN,  /* it leaves one of those */
    LEDGER_EXIT,    /* it is gone; a wait that it was in has no known length */
    LEDGER_LOSS,    /* any thread's events may be missing, from now for duration_ns */
} LedgerEventType;

/* The kernel's own errno values for an interrupted call, which only tracers see. */
enum {
    LEDGER_ERESTARTSYS = 512,
    LEDGER_ERESTART_RESTARTBLOCK = 516,
};

typedef struct {
    LedgerEventType type;
    int tid;
    gint64 time_ns;

    FutexKey key;
    FutexCall call;
    StackId stack;

    int error;         /* LEDGER_RETURN: errno, or 0 */
    gboolean measured; /* LEDGER_RETURN: the source timed the call, and duration_ns holds that */
    gint64 duration_ns;
} LedgerEvent;

/* Sets type, key.address and call from the arguments of a syscall. FALSE if it is not futex,
 * futex_wait, futex_wake or restart_syscall. */
gboolean ledger_event_of_syscall(LedgerEvent *event, long number, const guint64 args[6]);

typedef struct Ledger Ledger;
typedef void (*LedgerSampleFunc)(FutexKey key, const Sample *sample, gpointer data);

/* Borrows the recording. In a `live` trace, a thread may first be heard of as it leaves a call.
 * Every wait and hold is a sample, which goes to the function or, if that is NULL, straight to the
 * recording. */
Ledger *ledger_new(Recording *recording, gboolean live, LedgerSampleFunc sample, gpointer data);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* An event from before Recording.start_ns is not counted, but a wait that it leaves open counts
 * from the start. The caller counts Quality.lost_events. */
void ledger_add(Ledger *ledger, const LedgerEvent *event);

/* Brings the counts up to end_ns, and sets Recording.end_ns and open_waits. More may follow.
 * `sleepers` is NULL, or the OpenWait that /proc showed just before end_ns: they give back the
 * waits that a loss had hidden. */
void ledger_sync(Ledger *ledger, gint64 end_ns, const GArray *sleepers);
