/* Reads what stap/whylock.stp says when whylock drives it. A record is a line: a word, then
 * numbers in hex. Any line may have been lost.
 *
 *   ready MODULE                                    the probes are loaded
 *   tally PID ADDRESS FIELD VALUE                   to be added to that futex's counts
 *   sample TID SIDE PID ADDRESS FROM TO WEIGHT      begins a stack sample
 *   stack TID INDEX WORD*16                         a piece of it
 *   thread TID WORDS COST REGISTER*17 NAME          ends it; the name has C escapes
 *   open TID PID ADDRESS CALL SINCE                 a wait that is still going on
 *   synced SERIAL NOW EVENTS OVERFLOWS BUGS SAMPLES WAITS    ends a list of so many of those
 */
#pragma once

#include "model/capture.h"

typedef enum {
    STAP_WAITS,
    STAP_WAIT_NS,
    STAP_MAX_WAIT_NS,
    STAP_TIMEOUTS,
    STAP_RETRIES,
    STAP_WAKES,
    STAP_WAKES_AFTER_WAIT,
    STAP_BLAMED_NS,
    STAP_HANDOFF_NS,
    STAP_CALL,
    STAP_HISTOGRAM = 16, /* the first bucket */
} StapField;

/* The script's own counts since it started, as of its last sync. */
typedef struct {
    gint64 serial, now_ns, events, overflows, state_bugs, samples;
} StapTotals;

/* What takes a live process to do. */
typedef struct {
    Resource (*key)(gpointer data, int pid, guint64 address);
    void (*sample)(gpointer data, Resource key, Sample *sample, const Snapshot *snapshot);
    gpointer data;
} StapHooks;

typedef struct {
    char *module; /* NULL until it is ready */
    StapTotals totals;
    GArray *open_waits;      /* OpenWait without stacks, as of the last sync */
    gint64 samples, copy_ns; /* that arrived whole, and the target's time that copying them took */
    gint64 bad_lines;

    /* Private. */
    Capture *capture;
    StapHooks hooks;
    GString *partial_line;
    GHashTable *partial_samples; /* by tid */
    GArray *listed_waits;
} StapOutput;

StapOutput *stapoutput_new(Capture *capture, const StapHooks *hooks);
void stapoutput_free(StapOutput *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StapOutput, stapoutput_free)

/* Takes stap's stdout, in pieces of any size. */
void stapoutput_feed(StapOutput *output, const char *bytes, gsize count);

/* Takes one whole line, without its newline. */
void stapoutput_line(StapOutput *output, const char *line);

/* A FutexCall as the script keeps it. */
guint64 stapoutput_pack_call(const FutexCall *call);
