/* The guard: a small process between gdb and gdbserver, in a session of its own.
 *
 * It relays gdb's watchpoints to gdbserver, in short rounds. At a hit it copies the thread's
 * registers and stack and resumes it, and only then tells gdb, which examines the copy. So the
 * target never waits for gdb or whylock, and the guard lets it go when they end or fall silent. */
#pragma once

#include "base/error.h"
#include "collect/watch/gdbserver.h"

/* Without "whylock" in it, so that `pkill -9 whylock` spares the guard. */
#define GUARD_NAME "watch-guard"

/* x86 has four debug registers, but one that ptrace has used stays reserved until its thread
 * exits. The fourth is left for --watch perf and other tools. */
#define GUARD_WATCHPOINTS 3
#define GUARD_STACK_BYTES (64 * 1024)
#define GUARD_RED_ZONE_BYTES 128 /* what a leaf function may keep below rsp */

typedef struct {
    int tid;
    guint64 address;
    guint32 word; /* what the address held */
    guint64 registers[GDB_REGISTERS];
    gsize stack_bytes;
    guint8 stack[GUARD_STACK_BYTES]; /* from the red zone up */
} GuardHit;

/* Memory that whylock and the guard share. whylock reads it while gdb is at a stop. */
typedef struct {
    int pid;
    int watchpoints;     /* asked for; once gdb has connected, how many fit */
    gint64 max_pause_ns; /* 0 for no limit */
    gint64 longest_pause_ns;
    ErrorCode ending_code; /* ERROR_GONE for an early end that is no failure */
    char ending[256];      /* why the guard ended the watch, or "" */
    GuardHit hit;          /* the one that gdb was last told of */
} GuardBoard;

/* The descriptors that the guard is started with. */
enum {
    GUARD_FD_GDB = 3, /* the master of a pseudo-terminal */
    GUARD_FD_BOARD,
    GUARD_FD_PIDFD,
};

/* The guard's life. It returns once gdb has gone and the target is free. */
gboolean guard_run(GError **error);
