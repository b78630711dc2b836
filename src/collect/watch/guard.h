/* The guard: a small process between whylock and gdbserver, in a session of its own.
 *
 * Each byte from whylock asks for a round, and is sent back at its end. At a hit the guard copies
 * the thread's registers and stack, and resumes it. So the target never waits for gdb or whylock,
 * and the guard lets it go when whylock ends or falls silent. */
#pragma once

#include "base/error.h"
#include "collect/watch/feed.h"

/* Without "whylock" in it, so that `pkill -9 whylock` spares the guard. */
#define GUARD_NAME "watch-guard"

/* A debug register that ptrace has used stays reserved until its thread exits. One is left for
 * perf and other tools. */
#define GUARD_WATCHPOINTS (WATCHPOINT_REGISTERS - 1)
#define GUARD_HITS_PER_ROUND 4 /* of one lock; then it is disarmed until the next round */
#define GUARD_STACK_BYTES (64 * 1024)
#define GUARD_MAX_THREADS 1000

typedef struct {
    Hit hit;                         /* without its pointer to the stack */
    guint8 stack[GUARD_STACK_BYTES]; /* from the red zone up */
} GuardHit;

/* Memory that whylock and the guard share. whylock uses it between rounds. */
typedef struct {
    int pid;
    int places;          /* asked for; after the first round, how many fit */
    gint64 max_pause_ns; /* 0 for no limit */
    gint64 longest_pause_ns, round_ns;
    gboolean attached;     /* at any time */
    ErrorCode ending_code; /* ERROR_GONE for an early end that is no failure */
    char ending[256];      /* why the guard ended the watch, or "" */
    Watchpoint wanted[GUARD_WATCHPOINTS];
    int hit_count;
    GuardHit hits[GUARD_WATCHPOINTS * GUARD_HITS_PER_ROUND];
} GuardBoard;

/* The descriptors that the guard is started with. */
enum {
    GUARD_FD_LINK = 3, /* one of a pair of sockets */
    GUARD_FD_BOARD,
    GUARD_FD_PIDFD,
};

/* The guard's life. It returns once the watch has ended and the target is free. */
gboolean guard_run(GError **error);
